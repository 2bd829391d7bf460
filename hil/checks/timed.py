"""Code that the timing checks share: the keys that put a board in a steady state, and the report of that state."""

from dataclasses import replace
from typing import Annotated, TypeVar

from pydantic import Field

from hil.checks import Observation
from hil.config import Strict
from hil.errors import UsageError
from hil.protocol.files import Sample
from hil.protocol.job import Job
from hil.protocol.tasks import BoardTask
from hil.protocol.timing import Tuning

M = TypeVar("M")
MIXED_CORES = "The job could run on both fast and slow cores. Pin it to one cluster with `cores:`."


class TimingConditions(Strict):
    """The keys that make timings repeatable: which cores to use, their governor, and how far to cool down first."""

    cores: tuple[Annotated[int, Field(ge=0, lt=1024)], ...] = ()
    governor: Annotated[str, Field(pattern=r"^[a-z0-9_-]{1,32}$")] | None = None
    cool_to_c: Annotated[float, Field(gt=0, lt=150)] | None = None
    cool_timeout_s: Annotated[float, Field(gt=0, le=3600)] = Tuning.cool_timeout_s

    def timed_job(self, base: Job, task: BoardTask) -> Job:
        return replace(base, task=task, tuning=Tuning(self.cores, self.governor, self.cool_to_c, self.cool_timeout_s))


def shaped_like_first(samples: tuple[Sample, ...]) -> tuple[Sample, ...]:
    """Keep the samples that have the first one's shapes, since another shape would need a new interpreter."""
    shapes = [[tensor.shape for tensor in sample] for sample in samples]
    return tuple(sample for sample, shape in zip(samples, shapes, strict=True) if shape == shapes[0])


def measurement_in(seen: Observation, kind: type[M]) -> M:
    """Return the evidence's measurement, which must be of the type `kind`."""
    if not isinstance(seen.evidence.measurement, kind):
        raise UsageError(f"the evidence holds no {kind.__name__}. Judge a check on the job that it asked for.")
    return seen.evidence.measurement


def board_state(seen: Observation, mixed_cores: bool = False) -> tuple[str, ...]:
    state = seen.evidence.state
    if state is None:
        return ("board state: not collected",)
    parts = {
        "cores": ",".join(map(str, state.cores)),
        "governor": state.governor,
        "clocks": "/".join(map(str, state.clocks_mhz)) + " MHz" if state.clocks_mhz else None,
        "temperature": None if state.temperature_c is None else f"{state.temperature_c:.1f} C",
    }
    return (
        "board state: " + "; ".join(f"{name} {value or 'not collected'}" for name, value in parts.items()),
        *(f"not set: {reason}" for reason in state.not_set),
        *([MIXED_CORES] if mixed_cores else []),
    )


def percent_if_collected(value: float | None) -> str:
    return "not collected" if value is None else f"{value:.0%}"
