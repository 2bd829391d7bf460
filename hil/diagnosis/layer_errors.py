"""How far each layer of a quantised model is from the same layer of its float twin."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from hil.inputs.arrays import integer_range, real_values, to_array
from hil.model import Model, Operator, Subgraph, Tensor, dtypes
from hil.model.flat import Flat
from hil.protocol.files import OutputTensor

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "DENSIFY")
_MOST_DB = 140.0  # what float32 can resolve


@dataclass(frozen=True)
class Layer:
    op: Operator
    tensor: Tensor  # the op's first output


@dataclass
class LayerError:
    """Sums over every sample. The error of a layer includes all that it inherits from those before it."""

    layer: Layer
    twin: Layer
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


def pair_layers(quantised: Subgraph, exact: Subgraph) -> list[tuple[Layer, Layer]]:
    """By tensor name where converters kept it, and otherwise by the order of ops and their shapes."""
    ours, theirs = _layers(quantised), _layers(exact)
    pairs: dict[int, Layer] = {}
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


def steps_apart(got: OutputTensor, wanted: OutputTensor) -> float:
    """The largest difference. For floats, a step is 1/255 of the range of the values."""
    ours, theirs = real_values(to_array(got)), real_values(to_array(wanted))
    if ours.shape != theirs.shape or not np.array_equal(np.isfinite(ours), finite := np.isfinite(theirs)):
        return math.inf
    largest = float(np.abs(ours[finite] - theirs[finite]).max(initial=0))
    if not largest or not dtypes.is_float(wanted.dtype):
        return largest
    span = float(np.ptp(theirs[finite]))
    return 255 * largest / span if span else math.inf


def with_outputs(model: Model, tensors: Sequence[int]) -> bytes:
    """The file with these as the outputs of its main graph, so that any runtime keeps them."""
    root = Flat(model.data, model.name).root()
    link = root.tables(2)[0].position(2)
    data = bytearray(model.data)
    if signatures := root.extent(7, 4)[0]:  # LiteRT would go by them, and they name the old outputs
        struct.pack_into("<I", data, signatures - 4, 0)
    data += bytes(-len(data) % 4)
    struct.pack_into("<I", data, link, len(data) - link)
    return bytes(data + struct.pack(f"<I{len(tensors)}i", len(tensors), *tensors))


def _layers(graph: Subgraph) -> list[Layer]:
    layers = (Layer(op, tensor) for op in graph.operators for tensor in graph.tensors_at(op.outputs[:1]))
    return [
        layer
        for layer in layers
        if layer.op.name not in _CONVERSIONS and (layer.tensor.dtype == "float32" or layer.tensor.scales)
    ]


def _form(layer: Layer) -> tuple[str, tuple[int, ...]]:
    return layer.op.name, layer.tensor.shape
