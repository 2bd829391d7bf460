// Search and filters. Without this script the page shows everything, and a printout always does.
const form = document.querySelector(".filters");
const items = [...document.querySelectorAll("[data-tags]")].map(element => ({
  element,
  tags: element.dataset.tags.split(" "),
}));
const openedBySearch = new Set();

function textOf({ element }) {
  const cell = element.closest(".matrix td");
  const around = cell
    ? [cell.parentElement.cells[0], cell.closest("table").rows[0].cells[cell.cellIndex]]
    : [element.closest(".group")?.querySelector("summary")];
  return [element, ...around].map(part => part?.textContent).join(" ").toLowerCase();
}

// A board's tag is "b3". A check's is "c2:", followed by "f" if it did not pass and "c" if it changed.
function matches(item, words) {
  const { board, check, failures, changes } = form.elements;
  const fits = tag => {
    const [name, flags] = tag.split(":");
    return flags !== undefined && (!check.value || name === check.value)
      && (!failures.checked || flags.includes("f")) && (!changes.checked || flags.includes("c"));
  };
  return (!board.value || item.tags.includes(board.value))
    && (!(check.value || failures.checked || changes.checked) || item.tags.some(fits))
    && words.every(word => (item.text ??= textOf(item)).includes(word));
}

function filter() {
  const words = form.elements.search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const filtering = [...new FormData(form).values()].some(value => value.trim());
  const holders = new Set();
  for (const item of items) {
    const shown = matches(item, words);
    item.element.classList.toggle("out", !shown);
    for (let up = item.element; shown && up && !holders.has(up); up = up.parentElement) holders.add(up);
  }
  for (const holder of document.querySelectorAll(".holder")) {
    holder.classList.toggle("out", filtering && !holders.has(holder));
  }
  const board = form.elements.board.value;
  const columns = [...document.querySelectorAll(".matrix thead [data-boards]")];
  const hidden = columns.map(column => Boolean(board) && !column.dataset.boards.split(" ").includes(board));
  for (const row of document.querySelector(".matrix").rows) {
    hidden.forEach((out, index) => row.cells[index + 1].classList.toggle("out", out));
  }
  for (const group of document.querySelectorAll(".group")) {
    if (filtering && holders.has(group) && !group.open) {
      openedBySearch.add(group);
      group.open = true;
    } else if (!filtering && openedBySearch.delete(group)) {
      group.open = false;
    }
  }
  const models = [...document.querySelectorAll(".matrix tbody tr")];
  const shown = models.filter(row => holders.has(row)).length;
  form.elements.shown.value = filtering ? `Showing ${shown} of ${models.length} models` : "";
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (!target) return;
  if (target.closest(".out")) {
    form.reset();
    filter();
  }
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  const card = target.closest(".problem");
  (card ?? target).scrollIntoView({ block: target.matches(".result") ? "center" : "start", inline: "nearest" });
}

form.hidden = false;
form.addEventListener("input", filter);
form.addEventListener("submit", event => event.preventDefault());
addEventListener("pageshow", () => [...new FormData(form).values()].some(Boolean) && filter());
addEventListener("hashchange", reveal);

// A card that unfolds moves the matrix down, so Back has to look for the row and not for a position.
document.querySelector(".matrix").addEventListener("click", ({ target }) => {
  const result = target.closest("a")?.closest(".result");
  if (result) {
    history.scrollRestoration = "manual";
    history.replaceState(null, "", `#${result.id}`);
  }
});

// For browsers whose print styles cannot unfold <details>.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  folded.forEach(fold => (fold.open = true));
});
addEventListener("afterprint", () => folded.forEach(fold => (fold.open = false)));
