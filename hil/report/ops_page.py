"""The page of a table of ops: one HTML file that loads nothing and has no script."""

from pathlib import Path

from hil.atomic import write_atomically
from hil.ops.outcome import SweepOutcome, counts, tally
from hil.report.ops_text import title
from hil.report.page import environment

PAGE_FILE = "ops.html"
# The classes that give the release page its colours.
_TONES = dict.fromkeys(("wrong", "crashed", "timeout"), "fail") | {
    "right": "pass",
    "refused": "missing",
    "failed": "inconclusive",
}


def write_ops_page(folder: Path, outcome: SweepOutcome) -> Path:
    template = environment().get_template("ops.html")
    page = template.render(outcome=outcome, table=outcome.table, tones=_TONES, counts=counts, tally=tally, title=title)
    write_atomically(folder / PAGE_FILE, page.encode())
    return folder / PAGE_FILE
