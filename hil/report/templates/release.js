// Search and filters. Without this script the page shows everything, and a printout always does.
//
// The address holds all that the reader has chosen, as in "#row-7&search=net&failures=on&open=3.4". So Back, a reload
// and a copied link all give the same layout, and the browser can return to its own scroll position in it.
const MOST_NAMES_UNFOLDED = 20;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const form = document.querySelector(".filters");
const fields = all("input, select", form);
const folds = all("details");
const openAtFirst = new Set(folds.filter(fold => fold.open));
const items = all("[data-tags]").map(element => ({ element, tags: element.dataset.tags.split(" ") }));
const cardsByRow = new Map();
for (const card of all(".problem")) {
  for (const row of card.dataset.rows.split(" ")) cardsByRow.set(row, [...(cardsByRow.get(row) ?? []), card]);
}

let place = ""; // the id that the last link led to
let chosen = new Map(); // for each fold that the reader opened or closed, whether it is open
let openedByFilter = new Set();
let isPrinting = false;

// The elements whose text a search reads for an item: the item itself, and the headings that it stands under.
function searchedParts(element) {
  const cell = element.closest(".matrix td");
  if (!cell) {
    const line = element.closest(".note p");
    const title = line?.closest("section").querySelector("h2");
    return [element, element.closest(".group")?.querySelector("summary"), line?.querySelector("b"), title];
  }
  // What finds a card finds its cells too. A card's list of cases is left out, or one name would find them all.
  const cards = (cardsByRow.get(element.id) ?? []).flatMap(card => [
    card.closest(".group").querySelector("summary"),
    ...all(":scope > :not(.cases)", card),
  ]);
  return [element, cell.parentElement.cells[0], cell.closest("table").rows[0].cells[cell.cellIndex], ...cards];
}

// A search ignores letter case and accents.
const folded = text => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

function textOf(item) {
  return (item.text ??= folded(searchedParts(item.element).map(part => part?.textContent).join(" ")));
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
    && words.every(word => textOf(item).includes(word));
}

function filters() {
  return [...new FormData(form)].filter(([, value]) => value.trim());
}

function isOpen(fold) {
  return chosen.get(fold) ?? (openAtFirst.has(fold) || openedByFilter.has(fold));
}

function describeMatches(shown) {
  const count = (number, noun) => number && `${number} ${noun}${number > 1 ? "s" : ""}`;
  const models = all(".matrix tbody tr");
  const found = models.filter(row => !row.matches(".out")).length;
  const parts = [
    found && `${found} of ${count(models.length, "model")}`,
    count(shown.filter(element => element.matches(".problem")).length, "problem"),
  ].filter(Boolean);
  return shown.length ? `Showing ${parts.join(" and ") || count(shown.length, "item")}` : "Nothing matches";
}

// Makes the page agree with the form and with `chosen`.
function render() {
  const words = folded(form.elements.search.value).split(/\s+/).filter(Boolean);
  const isFiltering = filters().length > 0;
  const shown = items.filter(item => matches(item, words)).map(item => item.element);
  const within = new Map(); // how many of those each element holds
  for (const element of shown) {
    for (let up = element; up; up = up.parentElement) within.set(up, (within.get(up) ?? 0) + 1);
  }
  for (const element of all("[data-tags], .holder")) element.classList.toggle("out", isFiltering && !within.has(element));

  const rows = all(".matrix tr");
  for (let column = 1; column < rows[0].cells.length; column++) {
    const isEmpty = isFiltering && !rows.some(row => within.has(row.cells[column]));
    for (const row of rows) row.cells[column].classList.toggle("out", isEmpty);
  }

  const unfolds = group => within.has(group) && !group.matches(".classes")
    && (!group.matches(".note") || within.get(group) <= MOST_NAMES_UNFOLDED);
  openedByFilter = new Set(isFiltering ? all(".group").filter(unfolds) : []);
  for (const fold of folds) fold.open = isOpen(fold);
  for (const result of all(".result")) result.classList.toggle("target", place !== "" && result.id === place);
  form.elements.shown.value = isFiltering ? describeMatches(shown) : "";
}

function address() {
  const numbers = open => folds.flatMap((fold, number) => (chosen.get(fold) === open ? [number] : [])).join(".");
  const pairs = [...filters(), ["open", numbers(true)], ["closed", numbers(false)]].filter(([, value]) => value);
  return `#${[place, new URLSearchParams(pairs).toString()].filter(Boolean).join("&")}`;
}

// The history's state marks an entry as seen, so that a return to it leaves the scrolling to the browser.
function saveAddress() {
  history.replaceState("seen", "", address());
}

function readAddress() {
  const pairs = new URLSearchParams(location.hash.slice(1));
  place = [...pairs].find(([, value]) => !value)?.[0] ?? "";
  for (const field of fields) {
    if (field.type === "checkbox") field.checked = pairs.has(field.name);
    else field.value = pairs.get(field.name) ?? "";
  }
  const listed = name => (pairs.get(name)?.split(".") ?? []).map(number => [folds[number], name === "open"]);
  chosen = new Map([...listed("open"), ...listed("closed")].filter(([fold]) => fold));
  render();
  if (!history.state && location.hash) goToPlace();
}

function goToPlace() {
  const target = document.getElementById(place);
  if (target?.closest(".out")) form.reset();
  for (let fold = target?.closest("details"); fold; fold = fold.parentElement.closest("details")) chosen.set(fold, true);
  render();
  saveAddress();
  (target?.closest(".problem, .classes") ?? target)?.scrollIntoView({ block: target.matches(".result") ? "center" : "start" });
}

document.addEventListener("click", event => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  saveAddress();
  place = link.hash.slice(1);
  history.pushState(null, "", address());
  goToPlace();
});

// The event does not bubble, and it also comes for the folds that `render` has set.
document.addEventListener("toggle", ({ target: fold }) => {
  if (isPrinting || fold.open === isOpen(fold)) return;
  chosen.set(fold, fold.open);
  saveAddress();
}, { capture: true });

form.addEventListener("input", () => {
  place = "";
  chosen = new Map([...chosen].filter(([, open]) => open)); // A closed group must not hide a match.
  render();
  saveAddress();
});
form.addEventListener("submit", event => event.preventDefault());
addEventListener("popstate", readAddress);

// For browsers whose print styles cannot unfold <details>.
addEventListener("beforeprint", () => {
  isPrinting = true;
  for (const fold of folds) fold.open = true;
});
addEventListener("afterprint", () => {
  isPrinting = false;
  render();
});

form.hidden = false;
readAddress();
