from datetime import date

import pytest

from hil.checks.verdict import Verdict
from hil.diagnosis.cause import Cause
from hil.runner.finish import with_known_failures
from hil.runner.result import Result
from hil.suite import Subject
from hil.suite.schema import KnownFailure

TODAY = date(2027, 3, 1)


@pytest.mark.parametrize(
    ("outcome", "cause", "entry", "becomes", "excused"),
    [
        ("fail", "output-zero", {}, "fail", True),
        ("fail", "output-zero", {"until": "2027-03-01", "cause": "output-zero", "check": "parity"}, "fail", True),
        ("fail", "output-zero", {"until": "2027-02-28"}, "fail", False),
        ("fail", "output-zero", {"cause": "output-drift"}, "fail", False),
        ("fail", "output-zero", {"check": "latency"}, "fail", False),
        ("fail", "bad-model", {}, "fail", False),
        ("fail", "bad-model", {"cause": "bad-model"}, "fail", True),
        ("pass", None, {}, "fail", False),
        ("lab-fault", "lab-fault", {"cause": "lab-fault"}, "lab-fault", False),
        ("inconclusive", None, {}, "inconclusive", False),
    ],
)
def test_what_a_known_failure_excuses(outcome, cause, entry, becomes, excused):
    verdict = Verdict(outcome, "summary", (Cause(cause, "", ""),) if cause else ())
    result = Result(Subject("suite", "case", "imx95", "imx95", "parity"), verdict)
    result = with_known_failures(result, [KnownFailure(reason="ticket", **entry)], TODAY)
    assert (result.verdict.outcome, result.known_failure) == (becomes, "ticket" if excused else None)
