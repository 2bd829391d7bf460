"""How far each layer of a quantised model is from the same layer of its float twin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from hil.inputs.arrays import integer_range, real_values, to_array
from hil.model import Operator, Subgraph, Tensor
from hil.protocol.files import OutputTensor

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "DENSIFY")
_MOST_DB = 140.0  # what float32 can resolve


@dataclass(frozen=True)
class LayerOutput:
    op: Operator
    tensor: Tensor  # the op's first output


@dataclass
class LayerError:
    """Sums over every sample. The error of a layer includes all that it inherits from those before it."""

    layer: LayerOutput
    twin: LayerOutput
    values: int = 0
    clipped: int = 0
    signal: float = 0.0
    noise: float = 0.0

    def add(self, quantised: OutputTensor, exact: OutputTensor) -> None:
        got = real_values(to_array(quantised), quantised.scale, quantised.zero_point).ravel()
        wanted = np.nan_to_num(real_values(to_array(exact)).ravel(), posinf=1e38, neginf=-1e38)
        if got.size != wanted.size:  # a shape that depends on the data
            return
        self.values += wanted.size
        self.signal += float(wanted @ wanted)
        self.noise += float(np.square(np.nan_to_num(got, posinf=1e38, neginf=-1e38) - wanted).sum())
        if quantised.scale > 0 and quantised.dtype.endswith(("int8", "int16")):
            lowest, highest = integer_range(quantised.dtype)
            steps = wanted / quantised.scale + quantised.zero_point
            self.clipped += int(((steps < lowest - 1) | (steps > highest + 1)).sum())

    @property
    def rms_steps(self) -> float | None:
        """Rounding alone gives 0.29."""
        scales = self.layer.tensor.scales
        return math.sqrt(self.noise / self.values) / scales[0] if scales and scales[0] > 0 else None

    @property
    def snr_db(self) -> float:
        if not self.noise or not self.signal:
            return -_MOST_DB if self.noise else _MOST_DB
        return min(10 * math.log10(self.signal / self.noise), _MOST_DB)


def pair_layers(quantised: Subgraph, exact: Subgraph) -> list[tuple[LayerOutput, LayerOutput]]:
    """By tensor name where converters kept it, and otherwise by the order of ops and their shapes."""
    ours, theirs = _layers(quantised), _layers(exact)
    pairs: dict[int, LayerOutput] = {}
    for block in SequenceMatcher(None, list(map(_form, ours)), list(map(_form, theirs)), False).get_matching_blocks():
        pairs.update({block.a + step: theirs[block.b + step] for step in range(block.size)})
    by_name = {(layer.tensor.name, _form(layer)): layer for layer in theirs if layer.tensor.name}
    if len(by_name) == len(theirs):
        pairs.update(
            {at: by_name[key] for at, each in enumerate(ours) if (key := (each.tensor.name, _form(each))) in by_name}
        )
    return [(ours[at], pairs[at]) for at in sorted(pairs)]


def losses_db(errors: Sequence[LayerError], graph: Subgraph) -> list[float | None]:
    """What each layer loses against the worst of its inputs; None where no input was measured."""
    snr = {each.layer.tensor.index: each.snr_db for each in errors}
    for op in graph.operators:
        if op.name in _CONVERSIONS and op.inputs and op.inputs[0] in snr:
            snr.update(dict.fromkeys(op.outputs, snr[op.inputs[0]]))
    before = (min((snr[at] for at in each.layer.op.inputs if at in snr), default=None) for each in errors)
    return [None if worst is None else worst - each.snr_db for worst, each in zip(before, errors, strict=True)]


def _layers(graph: Subgraph) -> list[LayerOutput]:
    layers = (LayerOutput(op, tensor) for op in graph.operators for tensor in graph.tensors_at(op.outputs[:1]))
    return [
        layer
        for layer in layers
        if layer.op.name not in _CONVERSIONS and (layer.tensor.dtype == "float32" or layer.tensor.scales)
    ]


def _form(layer: LayerOutput) -> tuple[str, tuple[int, ...]]:
    return layer.op.name, layer.tensor.shape
