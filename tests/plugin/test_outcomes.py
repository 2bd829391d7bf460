from types import SimpleNamespace

from hil.plugin.outcomes import shorten_repeats


def test_the_terminal_explains_one_failed_job_once():
    texts = ["ops_resolved on a: crashed\nlog", "parity on a: crashed\nlog", "parity on a: crashed\nanother log"]
    reports = [SimpleNamespace(nodeid=f"test_a.yaml::item{index}", longrepr=text) for index, text in enumerate(texts)]
    shorten_repeats(reports)
    shortened = "parity on a: crashed\nThe rest is as for item0, above."
    assert [report.longrepr for report in reports] == [texts[0], shortened, texts[2]]
