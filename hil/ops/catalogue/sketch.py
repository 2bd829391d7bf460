"""A probe before it is quantised, with the value of each tensor."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from hil.inputs.arrays import Array
from hil.ops.catalogue.plain import run_plain
from hil.ops.catalogue.rows import ProbeSettings, builtins
from hil.surgery.graph import DraftGraph, DraftOp, DraftTensor, options

_USUAL_VALUES = (-2, 3)  # They are lopsided so that a zero point is neither 0 nor at an end.
_USUAL_WHOLE_VALUES = (-40, 60)


class Sketch:
    """Each node runs as it is added, so that no builder has to work out a shape or a range."""

    def __init__(self, name: str, dtype: str) -> None:
        self.dtype = dtype
        self.random = np.random.RandomState(zlib.crc32(name.encode()))  # NumPy never changes this stream.
        self.graph = DraftGraph()
        self.values: dict[DraftTensor, Array] = {}
        self.results: list[DraftTensor] = []  # The first input, and then what each step gave.
        self.settings: list[ProbeSettings] = []  # One for each node.
        self.fixed_types: dict[DraftTensor, str] = {}  # These do not take the probe's type.

    def draw(self, shape: Sequence[int], settings: ProbeSettings, prefix: str = "") -> Array:
        """Float16 holds each value exactly, so that it cannot turn a comparison or a rounding."""
        low, high = settings.get(f"{prefix}values", _USUAL_VALUES if self.dtype == "float32" else _USUAL_WHOLE_VALUES)
        values = np.asarray(self.random.uniform(low, high, shape))
        if self.dtype == "bool":
            return np.asarray(values > low + (high - low) * settings.get("false_share", 0.5))
        if "distinct" in settings:
            ranks = values.argsort(settings.get("axis", -1))
            values = low + (high - low) * (ranks + self.random.randint(0, 3, shape) / 4) / (ranks.max() + 1)
        if settings.get("channel_gains"):  # Without them, all long sums would come out nearly equal.
            values = values * np.linspace(1, 0.25, shape[-1])
        if step := settings.get(f"{prefix}step"):
            values = np.round(values / step) * step + settings.get(f"{prefix}offset", 0)
        if gap := settings.get(f"{prefix}gap"):
            values = np.where(abs(values) < gap, np.copysign(gap, values), values)
        if self.dtype == "float32":
            return np.asarray(values.astype(np.float16), np.float32)
        return np.asarray(np.round(values), self.dtype)

    def input(self, values: Array) -> DraftTensor:
        tensor = self.graph.input(f"input{len(self.graph.inputs)}", values.dtype.name, values.shape)
        self.values[tensor] = values
        return tensor

    def constant(self, values: Any, dtype: str = "int32") -> DraftTensor:
        data = np.asarray(values, dtype)
        tensor = self.graph.constant(f"constant{len(self.values)}", data)
        self.values[tensor] = data
        return tensor

    def operand(self, values: Array, constant: bool) -> DraftTensor:
        return self.constant(values, values.dtype.name) if constant else self.input(values)

    def apply(
        self,
        op: str,
        settings: ProbeSettings,
        inputs: Sequence[DraftTensor | None],
        types: Sequence[str] = (),
        results: Sequence[Array] = (),
        **fields: Any,
    ) -> list[DraftTensor]:
        """Add a node. `types` are its outputs', and `results` are their values if the node cannot run as a sketch."""
        kind = builtins()[op].options
        outputs = [
            DraftTensor(f"result{len(self.graph.ops)}_{n}", each, ()) for n, each in enumerate(types or [self.dtype])
        ]
        node = DraftOp(
            op, inputs, outputs, options(kind, **fields) if kind else None, min(builtins()[op].versions.values())
        )
        for tensor, values in zip(outputs, results or self._run(node), strict=True):
            tensor.shape, self.values[tensor] = values.shape, values
        self.graph.ops.append(node)
        self.settings.append(settings)
        return outputs

    def _run(self, node: DraftOp) -> list[Array]:
        computed = [tensor for tensor in dict.fromkeys(node.inputs) if tensor and tensor.data is None]
        alone = DraftGraph(inputs=computed, outputs=list(node.outputs), ops=[node])
        return run_plain(alone, [self.values[tensor] for tensor in computed])
