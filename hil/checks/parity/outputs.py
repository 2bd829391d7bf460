"""Pairs the board's outputs with the reference's, as real values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hil.checks import Observation
from hil.checks.parity.origin import Origin, origins
from hil.diagnosis.cause import Cause, Code
from hil.inputs.arrays import Array, real_values, to_array
from hil.inputs.domains import POST_PROCESS
from hil.inputs.tensor_specs import TensorSpec, output_specs, pair_by_name
from hil.protocol.files import Outputs, OutputTensor
from hil.text import count, printable

# What rounding alone can do to a value: in quantisation steps, and for floats as a part of the largest value.
_ROUNDING_STEPS = 2
_HALF_PRECISION = 1e-3
_CHOOSING_OPS = ("ARG_MAX", "ARG_MIN", "TOPK_V2")


class Incomparable(Exception):
    """No tolerance could make these outputs agree."""

    def __init__(self, code: Code, message: str, remedy: str) -> None:
        self.cause = Cause(code, message, remedy)


@dataclass(frozen=True)
class Output:
    """One output over all samples. Shapes agree within a sample and may differ between samples."""

    spec: TensorSpec
    origin: Origin
    expected: tuple[Array, ...]
    got: tuple[Array, ...]
    step: float = 0.0  # 0 for floats that are not multiples of one
    blank: float = 0.0  # what a buffer of zero bytes reads as
    exact: bool = False  # strings, flags and plain integers

    def __str__(self) -> str:
        name = self.spec.name  # converters join the names of fused ops into very long ones
        return f"output '{printable(name)}'" if 0 < len(name) <= 60 else f"output {self.spec.position}"

    @property
    def is_box_list(self) -> bool:
        return self.origin.op == POST_PROCESS

    @property
    def is_label(self) -> bool:
        """Whether the values name things, so that a near one is as wrong as a far one."""
        return self.spec.dtype in ("string", "bool") or (self.exact and self.origin.op in _CHOOSING_OPS)

    @cached_property
    def errors(self) -> tuple[Array, ...]:
        return tuple(np.abs(got - expected) for got, expected in zip(self.got, self.expected, strict=True))

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value of the reference."""
        values = np.concatenate([each.ravel() for each in self.expected])
        return (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)

    @property
    def peak(self) -> float:
        return max(map(abs, self.bounds))

    @property
    def rounding(self) -> float:
        """A difference no larger than this means nothing."""
        if self.exact:
            return 0.0
        return (_ROUNDING_STEPS + 0.5) * self.step or _HALF_PRECISION * self.peak

    def differ(self, first: Array, second: Array) -> bool:
        return first.shape != second.shape or bool((np.abs(first - second) > self.rounding).any())

    @cached_property
    def varies(self) -> bool:
        if len({each.shape for each in self.expected}) > 1:
            return True
        stack = np.stack(self.expected)
        return self.differ(stack.min(axis=0), stack.max(axis=0))


def pair_outputs(seen: Observation) -> list[Output]:
    """In the order of the source model. Raises Incomparable."""
    got, signature = seen.evidence.outputs, seen.job.signature
    specs = output_specs(seen.source, signature)
    if not seen.reference or any(len(outputs) != len(specs) for outputs in seen.reference):
        raise Incomparable("reference-failed", "The reference gave no full set of outputs.", "Try another `reference`.")
    if len(got) != len(seen.reference):
        raise Incomparable(
            "output-mismatch",
            f"The board gave outputs for {count(len(got), 'sample')}, and the reference for {len(seen.reference)}.",
            "Golden files must hold one set of outputs for each input.",
        )
    declared = [spec.dtype for spec in output_specs(seen.model, signature)]
    partners = _partners(specs, got)
    outputs = []
    for spec, origin, partner in zip(specs, origins(seen.source, signature), partners, strict=True):
        dtypes = [spec.dtype, *declared[partner : partner + 1]]
        pairs = [(want[spec.position], have[partner]) for want, have in zip(seen.reference, got, strict=True)]
        outputs.append(_output(spec, origin, pairs, dtypes))
    return [_without_non_finite(output) for output in _without_unused_boxes(outputs)]


def _partners(specs: Sequence[TensorSpec], got: Sequence[Outputs]) -> list[int]:
    fewest = min(got, key=len)
    partners = pair_by_name([spec.name for spec in specs], [tensor.name for tensor in fewest])
    if missing := [str(spec) for spec, partner in zip(specs, partners, strict=True) if partner is None]:
        raise Incomparable(
            "output-mismatch",
            f"The board gave no output for {', '.join(missing)}.",
            "Check that the target's model was compiled from the case's model.",
        )
    return [partner for partner in partners if partner is not None]


def _output(
    spec: TensorSpec, origin: Origin, pairs: list[tuple[OutputTensor, OutputTensor]], dtypes: list[str]
) -> Output:
    """`dtypes` are those that the source and the compiled file declare. A converter may change the type on purpose."""
    words: dict[bytes, int] = {}
    for number, (want, have) in enumerate(pairs):
        if have.shape != want.shape or have.dtype not in dtypes or (have.dtype == "string") != (want.dtype == "string"):
            raise Incomparable(
                "output-mismatch",
                f"For sample {number}, output '{printable(spec.name)}' is {have.dtype}{list(have.shape)} on the board "
                f"and {want.dtype}{list(want.shape)} in the reference.",
                "Check that the target's model, or the golden files, were made from the case's model.",
            )
    expected, got = (tuple(_values(tensor, words) for tensor in side) for side in zip(*pairs, strict=True))
    want, have = pairs[0]
    scales = [tensor.scale for tensor in (want, have) if "int" in tensor.dtype]
    step = max([origin.step, *scales])
    exact = not step and not any(kind in have.dtype for kind in ("float", "complex"))
    blank = -have.zero_point * have.scale if "int" in have.dtype else 0.0
    return Output(spec, origin, expected, got, 1.0 if exact else step, blank, exact)


def _values(tensor: OutputTensor, words: dict[bytes, int]) -> Array:
    try:
        stored = to_array(tensor)
    except ValueError as error:
        message = f"Output '{printable(tensor.name)}' does not fill its shape: {error}."
        raise Incomparable("output-mismatch", message, "Report it to the delegate's vendor.") from None
    if tensor.dtype == "string":
        numbers = [words.setdefault(word, len(words) + 1) if word else 0 for word in stored.flat]
        stored = np.array(numbers).reshape(stored.shape)
    return np.atleast_1d(real_values(stored, tensor.scale, tensor.zero_point))


def _without_unused_boxes(outputs: list[Output]) -> list[Output]:
    """The post-process leaves whatever was in memory after the last detection."""
    counts = next((output for output in outputs if output.is_box_list and output.origin.port == 3), None)

    def used(arrays: Sequence[Array], totals: Sequence[Array]) -> tuple[Array, ...]:
        cleared = tuple(array.copy() for array in arrays)
        for array, total in zip(cleared, totals, strict=True):
            if array.ndim > 1 and total.size == 1 and 0 <= total.item() < array.shape[1]:
                array[:, int(total.item()) :] = 0
        return cleared

    return [
        replace(output, expected=used(output.expected, counts.expected), got=used(output.got, counts.got))
        if counts and output.is_box_list
        else output
        for output in outputs
    ]


def _without_non_finite(output: Output) -> Output:
    """Where both sides hold the same NaN or infinity, they agree, and the element is left out as a zero."""
    if all(np.isfinite(each).all() for each in output.expected + output.got):
        return output
    for number, (expected, got) in enumerate(zip(output.expected, output.got, strict=True)):
        differing = (expected != got) & ~(np.isnan(expected) & np.isnan(got))
        if spoilt := int((differing & ~np.isfinite(got)).sum()):
            raise Incomparable(
                "output-nan",
                f"For sample {number}, {spoilt} of the {got.size} values of {output} are NaN or infinite, "
                "unlike the reference's.",
                "Half precision may overflow: turn it off in the delegate, or find the node with `hil bisect`.",
            )
        if (differing & ~np.isfinite(expected)).any():
            raise Incomparable(
                "output-mismatch",
                f"For sample {number}, the reference of {output} holds NaN or infinity where the board has numbers.",
                "Give inputs that the model is meant for, with `inputs.range` or `inputs.files`.",
            )
    expected_side, got_side = (
        tuple(np.nan_to_num(each, posinf=0, neginf=0) for each in side) for side in (output.expected, output.got)
    )
    return replace(output, expected=expected_side, got=got_side)
