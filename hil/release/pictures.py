"""The pictures that a result's check draws of it, as SVG text: cheap enough to draw while a run goes on."""

from contextlib import suppress

from hil.checks import Picture, Recorded
from hil.checks.registry import check_named
from hil.errors import UsageError
from hil.release.entry import hardware
from hil.runner.result import Result


def pictures(result: Result) -> list[Picture]:
    drawn: list[Picture] = []
    if result.job and result.evidence:
        kind = hardware(result.board)
        recorded = Recorded(result.verdict, result.job, result.evidence, "" if kind in (None, "real") else str(kind))
        # If a file has changed since the job ran, or a tensor is malformed, skip the picture and let the run go on.
        with suppress(UsageError, OSError, IndexError, ValueError):
            drawn += check_named(result.subject.check).pictures(recorded)
    return drawn
