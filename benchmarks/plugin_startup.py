"""A pytest run that does not use the plugin, with and without it, in turns."""

from benchmarks.rows import Row, at_most
from benchmarks.workspace import workspace
from hil.checks.statistics import quantile_interval


def measure(small: bool = False) -> list[Row]:
    with workspace() as space:
        test_file = space.folder / "test_plain.py"
        test_file.write_text("def test_plain():\n    assert True\n")
        space.pytest(test_file)
        added_ms = quantile_interval(
            [
                1000 * (space.pytest(test_file) - space.pytest(test_file, "-p", "no:hil"))
                for _ in range(3 if small else 25)
            ]
        )
    what = f"Added to a pytest run that does not use it (95%: {added_ms.low:.0f} to {added_ms.high:.0f})"
    return [at_most(what, added_ms.value, "ms", 30)]
