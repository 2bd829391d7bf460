"""`hil gate`: whether a release may be signed, as an exit status."""

from hil.cli.common import Exit, Json, finish
from hil.cli.record_options import REPORTS, Label, Reports, Runs, Suites
from hil.release.gate import Gate, judge
from hil.release.merge import merge
from hil.release.runs import load_runs
from hil.report.gate_text import gate_json, gate_lines


def command(
    runs: Runs = None, label: Label = None, suites: Suites = None, reports: Reports = REPORTS, as_json: Json = False
) -> None:
    """Exit 0 only if everything that the suites ask for passed on real hardware."""
    release = merge(load_runs(runs or [], reports, label))
    gate = judge(release, suites or [])
    finish(_status(gate), as_json=as_json, data=gate_json(gate, release), lines=gate_lines(gate, release))


def _status(gate: Gate) -> Exit:
    reasons = {blocker.reason for blocker in gate.blockers}
    if reasons - {"lab-fault", "inconclusive"}:
        return Exit.FINDING
    return Exit.LAB_FAULT if "lab-fault" in reasons else Exit.INCONCLUSIVE if reasons else Exit.GOOD
