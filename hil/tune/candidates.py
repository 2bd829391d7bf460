"""The ways to run a case that are worth a try."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

from hil.config import Push
from hil.lab.inventory.delegate_use import DelegateUse
from hil.protocol.job import DelegateSpec
from hil.text import yaml_flow

CandidateOptions = dict[str, str]
Knob = tuple[CandidateOptions, ...]  # Settings that exclude one another.

_FAST_MODES = ("burst", "sustained_high_performance")
# By kind of delegate, with QNN's backend or the engine where the options depend on it.
_SPEED: dict[str, Knob] = {
    "qnn htp": tuple({"htp_performance_mode": mode} for mode in _FAST_MODES),
    "qnn dsp": tuple({"dsp_performance_mode": mode} for mode in _FAST_MODES),
    "qnn gpu": ({"gpu_performance_mode": "high"},),
    "gpu tflite": ({"inference_preference": "sustained_speed"},),
    "nnapi": ({"execution_preference": "sustained_speed"},),
}
_PRECISION: dict[str, Knob] = {
    "xnnpack": ({"force_fp16": "true"},),
    "qnn htp": ({"htp_precision": "fp16"},),
    "qnn gpu": ({"gpu_precision": "fp16"}, {"gpu_precision": "hybrid"}),
    "gpu tflite": ({"is_precision_loss_allowed": "true", "inference_priority1": "min_latency"},),
    "gpu litert": ({"precision": "fp16"}, {"precision": "fp32"}),
    "nnapi": ({"allow_fp16": "true"},),
}


@dataclass(frozen=True)
class TuningCandidate:
    uses: tuple[DelegateUse, ...]
    threads: int

    @property
    def delegates(self) -> list[Any]:
        """As a suite has them."""
        return [_as_written(use) for use in self.uses]

    @property
    def text(self) -> str:
        return yaml_flow(self.delegates)

    def with_options(self, position: int, options: CandidateOptions) -> "TuningCandidate":
        use = self.uses[position]
        changed = use.model_copy(update={"options": use.options | options})
        return replace(self, uses=(*self.uses[:position], changed, *self.uses[position + 1 :]))


def _as_written(use: DelegateUse) -> str | dict[str, Any]:
    keys = {
        "path": {"push": str(use.path.push)} if isinstance(use.path, Push) else use.path,
        "options": use.options,
        "optional": use.optional,
        "exclude_nodes": list(use.exclude_nodes),
    }
    keys = {key: value for key, value in keys.items() if value}
    return {"name": use.name, **keys} if keys else use.name


def chains(accelerators: Sequence[DelegateUse], cpu: Sequence[DelegateUse]) -> Iterator[tuple[DelegateUse, ...]]:
    """The usual shapes come first, since the earlier of two that are equally fast is chosen."""
    for length in (1, 2):
        for first in permutations(accelerators, length):
            yield from ((*first, last) for last in cpu)
            yield first
    yield from ((each,) for each in cpu)
    yield from ((first, last) for first in cpu for last in accelerators)
    yield ()


def thread_counts(cores: int) -> list[int]:
    return sorted({cores, *(2**power for power in range(cores.bit_length()))})


def knobs(spec: DelegateSpec, engine: str, computes_floats: bool) -> list[Knob]:
    variant = {"qnn": spec.options.get("backend_type", ""), "gpu": engine}.get(spec.kind, "")
    key = f"{spec.kind} {variant}".strip()
    # A GPU computes a quantised model in floats too.
    tables = (_SPEED, _PRECISION) if computes_floats or "gpu" in key else (_SPEED,)
    return [table[key] for table in tables if key in table]
