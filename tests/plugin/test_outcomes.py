import pytest

from hil.plugin.outcomes import EXPLANATION, shorten_repeats


def test_the_terminal_explains_one_failed_job_once():
    failures = [("ops_resolved", "log"), ("parity", "log"), ("parity", "another log")]
    reports = []
    for index, (check, log) in enumerate(failures):
        text = f" on a: crashed\n{log}"
        reports.append(pytest.TestReport(f"test_a.yaml::item{index}", (), {}, "failed", check + text, "call"))
        setattr(reports[-1], EXPLANATION, text)
    shorten_repeats(reports)
    assert [report.longrepr for report in reports] == [
        "ops_resolved on a: crashed\nlog",
        "parity on a: crashed\nThe rest is as for item0, above.",
        "parity on a: crashed\nanother log",
    ]
