"""Pairs the board's outputs with the reference's, as real values, one sample at a time."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from hil.diagnosis.cause import Cause, Code
from hil.diagnosis.remedies import TO_VENDOR
from hil.inputs.arrays import Array, real_values, to_array
from hil.inputs.domains import MOVES_FIRST, POST_PROCESS
from hil.inputs.tensor_specs import TensorSpec, output_specs, pair_by_name, quantisation
from hil.model import Model, Operator, Subgraph
from hil.protocol.files import Outputs, OutputTensor
from hil.text import printable

# What rounding alone can do to a value: in quantisation steps, and for floats as a part of the largest value.
_ROUNDING_STEPS = 2.5
_HALF_PRECISION = 1e-3
_CHOOSING_OPS = ("ARG_MAX", "ARG_MIN", "TOPK_V2")
_SCORES_PORT, _COUNT_PORT = 2, 3


class Incomparable(Exception):
    """No tolerance could make these outputs agree."""

    def __init__(self, code: Code, message: str, remedy: str, sample: int = 0) -> None:
        self.cause, self.sample = Cause(code, message, remedy), sample


@dataclass(frozen=True)
class OutputOrigin:
    """The op that an output comes from, which tells what its values mean."""

    op: str = ""  # the last op that did more than move or convert the values
    options: bytes = b""  # that op's options, if it is a custom op
    port: int = 0  # which of that op's outputs
    step: float = 0.0  # the quantised tensor's step, if the output is a DEQUANTIZE of one


@dataclass(frozen=True)
class OutputInfo:
    """What is known about one output, whatever the sample."""

    spec: TensorSpec
    origin: OutputOrigin
    step: float = 0.0  # the quantisation step; 0 for a true float
    blank: float = 0.0  # what a buffer of zero bytes reads as
    exact: bool = False  # strings, flags and plain integers

    def __str__(self) -> str:
        name = self.spec.name  # Converters join the names of fused ops into very long ones.
        return f"output '{printable(name)}'" if 0 < len(name) <= 60 else f"output {self.position}"

    @property
    def position(self) -> int:
        return self.spec.position

    @property
    def is_box_list(self) -> bool:
        return self.origin.op == POST_PROCESS

    @property
    def keeps_its_order(self) -> bool:
        """Whether values can be compared by position. In a list of detections, only the sorted scores can."""
        return not self.is_box_list or self.origin.port == _SCORES_PORT

    @property
    def is_label(self) -> bool:
        """Whether the values name things, so that a near one is as wrong as a far one."""
        return self.spec.dtype in ("string", "bool") or (self.exact and self.origin.op in _CHOOSING_OPS)

    def rounding(self, peak: float) -> float:
        """Return the largest difference that rounding explains, among values of up to `peak`."""
        if self.origin.op == "LOGISTIC" and not (self.step or self.exact):
            return 1 / 256  # An NPU's lookup table is as coarse near 0 as near 1.
        return 0.0 if self.exact else _ROUNDING_STEPS * self.step or _HALF_PRECISION * peak

    def size(self, amount: float) -> str:
        if not self.step:
            return f"{amount:.3g}"
        steps = round(amount / self.step, 2 if amount < self.step else 1)
        return f"{steps:g} step{'' if steps == 1 else 's'}"


@dataclass(frozen=True)
class OutputPair:
    """One output of one sample. The shapes agree, and every value is finite."""

    output: OutputInfo
    sample: int
    expected: Array
    got: Array

    @cached_property
    def errors(self) -> Array:
        return np.asarray(np.abs(self.got - self.expected))

    @cached_property
    def largest_error(self) -> float:
        return float(self.errors.max(initial=0))

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value of the reference."""
        return (float(self.expected.min()), float(self.expected.max())) if self.expected.size else (0.0, 0.0)

    @property
    def peak(self) -> float:
        return max(map(abs, self.bounds))

    @property
    def rounding(self) -> float:
        return self.output.rounding(self.peak)

    def place(self, at: int) -> str:
        """Describes the error of one element, given by its flat index."""
        index = [int(each) for each in np.unravel_index(at, self.expected.shape)]
        return (
            f"off by {self.output.size(self.errors.flat[at])} at {index} of sample {self.sample}: "
            f"{self.got.flat[at]:.6g} against {self.expected.flat[at]:.6g}"
        )


class Pairing:
    """Pairs the outputs of `source`, which gave the reference, with those of `model`, which may be compiled from it."""

    def __init__(self, source: Model, model: Model, signature: str | None) -> None:
        self.specs = output_specs(source, signature)
        self._origins = _origins(source, signature)
        self._declared_types = [spec.dtype for spec in output_specs(model, signature)]

    def pairs(self, sample: int, reference: Outputs, got: Outputs) -> list[OutputPair]:
        """Return one sample's pairs in the source model's order. Raises Incomparable if they cannot be compared."""
        if len(reference) != len(self.specs):
            message = "The reference gave no full set of outputs."
            raise Incomparable("reference-failed", message, "Try another `reference`.")
        pairs = []
        for spec, origin, partner in zip(self.specs, self._origins, self._partners(got), strict=True):
            want, have = reference[spec.position], got[partner]
            # A converter may change the type on purpose.
            _require_same_form(spec, sample, want, have, [spec.dtype, *self._declared_types[partner : partner + 1]])
            pairs.append(OutputPair(_output(spec, origin, want, have), sample, _values(want), _values(have)))
        return [_without_non_finite(pair) for pair in _without_unused_boxes(pairs)]

    def _partners(self, got: Outputs) -> list[int]:
        partners = pair_by_name([spec.name for spec in self.specs], [tensor.name for tensor in got])
        if missing := [str(spec) for spec, partner in zip(self.specs, partners, strict=True) if partner is None]:
            raise Incomparable(
                "output-mismatch",
                f"The board gave no output for {', '.join(missing)}.",
                "Check that the target's model was compiled from the case's model.",
            )
        return [partner for partner in partners if partner is not None]


def _require_same_form(spec: TensorSpec, sample: int, want: OutputTensor, have: OutputTensor, types: list[str]) -> None:
    if have.shape != want.shape or have.dtype not in types or (have.dtype == "string") != (want.dtype == "string"):
        raise Incomparable(
            "output-mismatch",
            f"For sample {sample}, output '{printable(spec.name)}' is {have.dtype}{list(have.shape)} on the board "
            f"and {want.dtype}{list(want.shape)} in the reference.",
            "Check that the target's model, or the golden files, were made from the case's model.",
        )


def _output(spec: TensorSpec, origin: OutputOrigin, want: OutputTensor, have: OutputTensor) -> OutputInfo:
    step = max([origin.step, *(tensor.scale for tensor in (want, have) if "int" in tensor.dtype)])
    exact = not step and not any(kind in have.dtype for kind in ("float", "complex"))
    blank = -have.zero_point * have.scale if "int" in have.dtype else 0.0
    return OutputInfo(spec, origin, 1.0 if exact else step, blank, exact)


def _values(tensor: OutputTensor) -> Array:
    try:
        stored = to_array(tensor)
    except ValueError as error:
        message = f"Output '{printable(tensor.name)}' does not fill its shape: {error}."
        raise Incomparable("output-mismatch", message, TO_VENDOR) from None
    if tensor.dtype == "string":
        stored = np.array([zlib.crc32(word) for word in stored.flat]).reshape(stored.shape)
    return np.atleast_1d(real_values(stored, tensor.scale, tensor.zero_point))


def _without_unused_boxes(pairs: Sequence[OutputPair]) -> Sequence[OutputPair]:
    """Zero the entries after the last detection, where the post-process op leaves whatever was in memory."""
    counts = next((pair for pair in pairs if pair.output.is_box_list and pair.output.origin.port == _COUNT_PORT), None)

    def used(values: Array, total: Array) -> Array:
        if values.ndim > 1 and total.size == 1 and 0 <= total.item() < values.shape[1]:
            values[:, int(total.item()) :] = 0
        return values

    return [
        replace(pair, expected=used(pair.expected, counts.expected), got=used(pair.got, counts.got))
        if counts and pair.output.is_box_list
        else pair
        for pair in pairs
    ]


def _without_non_finite(pair: OutputPair) -> OutputPair:
    """Where both sides hold the same NaN or infinity, they agree, and the element is left out as a zero."""
    if np.isfinite(pair.largest_error):
        return pair
    expected, got = pair.expected, pair.got
    differing = (expected != got) & ~(np.isnan(expected) & np.isnan(got))
    if non_finite := int((differing & ~np.isfinite(got)).sum()):
        raise Incomparable(
            "output-nan",
            f"For sample {pair.sample}, {non_finite} of the {got.size} values of {pair.output} are NaN or infinite, "
            "unlike the reference's.",
            "Half precision may overflow: turn it off in the delegate, or find the node with `hil bisect`. Generated "
            "inputs may also exceed what the model is meant for, which `inputs.range` or `inputs.files` would show.",
            pair.sample,
        )
    if (differing & ~np.isfinite(expected)).any():
        raise Incomparable(
            "output-mismatch",
            f"For sample {pair.sample}, the reference of {pair.output} holds NaN or infinity where the board has "
            "numbers.",
            "Give inputs that the model is meant for, with `inputs.range` or `inputs.files`.",
        )
    return replace(
        pair, expected=np.nan_to_num(expected, posinf=0, neginf=0), got=np.nan_to_num(got, posinf=0, neginf=0)
    )


@lru_cache(maxsize=8)
def _origins(model: Model, signature: str | None) -> tuple[OutputOrigin, ...]:
    entry = model.entry(signature)
    graph = model.subgraphs[entry.subgraph]
    producers = {tensor: op for op in graph.operators for tensor in op.outputs}
    return tuple(_origin(graph, producers, output.index) for output in entry.outputs)


def _origin(graph: Subgraph, producers: dict[int, Operator], tensor: int) -> OutputOrigin:
    step = 0.0
    for _ in graph.operators:  # The loop is bounded, because a corrupt graph may hold a cycle.
        op = producers.get(tensor)
        if op is None:
            break
        if op.name not in (*MOVES_FIRST, "DEQUANTIZE", "QUANTIZE", "CAST"):
            return OutputOrigin(op.name, op.custom_options, op.outputs.index(tensor), step)
        tensor = op.inputs[0] if op.inputs else -1
        if op.name == "DEQUANTIZE" and tensor >= 0:
            step = step or quantisation(graph.tensors[tensor])[0]
    return OutputOrigin(step=step)
