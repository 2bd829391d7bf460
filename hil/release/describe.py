"""Results in words, for every kind of report."""

from collections.abc import Iterable

from hil.checks.accuracy.class_table import ClassTable, class_table
from hil.checks.registry import check_named
from hil.checks.verdict import Figures
from hil.diagnosis.cause import cause_lines
from hil.protocol.placement import Placement
from hil.release.entry import board_title
from hil.runner.result import Earlier, Entry, Result
from hil.text import count

ROUGH_TIME = "latency"  # what reports call a time that was taken in passing, with no warm-up
MOST_IN_A_CELL = 3  # of the figures that a Python test measured


def figure_cell(result: Result, figures: Figures) -> str:
    """A few characters for these figures, which are the result's own or an earlier result's of the same check."""
    # A cell may show only the first figure, so an earlier result's are put in the order of this one's.
    figures = {name: figures[name] for name in (*result.verdict.figures, *figures) if name in figures}
    if cell := check_named(result.subject.check).cell(figures):
        return cell
    declared = result.verdict.declared.items()
    texts = [f"{name} {figure.text(figures[name])}" for name, figure in declared if name in figures]
    return ", ".join(texts[:MOST_IN_A_CELL]) + ", ..." * (len(texts) > MOST_IN_A_CELL)


def class_tables(entry: Entry) -> list[ClassTable]:
    figures, earlier = check_named(entry.result.subject.check).figures, entry.earlier or Earlier("", {})
    return [
        class_table(figures[name].title if name in figures else name, scores, earlier.label, earlier.by_class.get(name))
        for name, scores in entry.result.verdict.by_class.items()
    ]


def boards_of(result: Result) -> dict[str, str]:
    """The title of the board that answered, or else of each that was asked, by its name."""
    if result.board:
        return {result.board.name: board_title(result.board)}
    return {board.name: board_title(board) if board.simulated else board.name for board in result.meant_for}


def explanation(entry: Entry) -> list[str]:
    """What follows the summary of a verdict."""
    result = entry.result
    faults = [f"Lab fault on the way: {fault}" for fault in result.lab_faults]
    return [*cause_lines(result.verdict.causes), *result.verdict.details, *faults]


def placement_lines(placement: Placement) -> list[str]:
    lines = []
    for part in (placement, *placement.subgraphs):
        lines.append(f"subgraph {part.subgraph}: {count(part.total_nodes, 'node')}")
        for delegate in part.delegates:
            taken = f"{count(len(delegate.node_indices), 'node')} in {count(delegate.partitions, 'partition')}"
            kernel = f" ({delegate.kernel})" if delegate.kernel else ""
            lines.append(f"  {delegate.name}{kernel}: {taken}: {ranges(delegate.node_indices) or 'none'}")
        lines.append(f"  undelegated: {', '.join(f'{n.op} (node {n.node})' for n in part.undelegated) or 'none'}")
    return lines


def ranges(indices: Iterable[int]) -> str:
    """Such as "0-3, 7"."""
    runs: list[list[int]] = []
    for index in sorted(indices):
        if runs and index == runs[-1][1] + 1:
            runs[-1][1] = index
        else:
            runs.append([index, index])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def logs(entry: Entry) -> dict[str, str]:
    """By title. Those that are empty or were not collected are left out."""
    evidence = entry.result.evidence
    if evidence is None:
        return {}
    found = {"log": evidence.log, "kernel log": evidence.kernel_log, "console": evidence.console}
    return {title: text for title, text in found.items() if text}
