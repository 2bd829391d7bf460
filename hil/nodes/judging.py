"""The verdict on one node, from its results on the board and on the host."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from types import MappingProxyType

import numpy as np

from hil.inputs.arrays import Array, real_values, to_array
from hil.inputs.domains import POST_PROCESS
from hil.inputs.tensor_specs import quantisation
from hil.model import Operator, Tensor
from hil.nodes.errors import IDENTICAL, NodeError, error_of, wrong
from hil.nodes.precision import Precision
from hil.nodes.reference import NodeReference, Results
from hil.nodes.report import NodeResult, UncomparedNode
from hil.nodes.rounding import rounding
from hil.nodes.values import Values, real
from hil.nodes.weights import WeightedSum
from hil.protocol.files import OutputTensor

# Boxes with nearly equal scores change places, and the rest of the list may be stale memory. The sorted scores do not.
_SCORES_PORT = {POST_PROCESS: 2, "NON_MAX_SUPPRESSION_V5": 1}
_INDICES_PORT = {"ARG_MAX": 0, "ARG_MIN": 0, "TOPK_V2": 1}
# With one computed operand these only scale and shift it, as in `2 * x - 1`, which can put every result on a tie.
_RESCALING_OPS = ("ADD", "SUB", "MUL", "QUANTIZE")
_FLAT_STEPS = 3


class NodeJudge:
    """`operands` gives what the node read, `got` what the board made of that, and `right` what the host did.

    `doubt` names the operands that the board did not show, each with how far its own values may lie from these.
    """

    def __init__(
        self,
        reference: NodeReference,
        op: Operator,
        precision: Precision,
        operands: Values,
        got: Values,
        right: Results,
        doubt: Mapping[int, float] = MappingProxyType({}),
    ) -> None:
        self._reference, self._graph, self._op, self._precision = reference, reference.graph, op, precision
        self._operands, self._got, self._right = operands, got, right
        self._doubt = doubt
        ports = [_SCORES_PORT[op.name]] if op.name in _SCORES_PORT else range(len(op.outputs))
        self._results = self._graph.tensors_at(op.outputs[port] for port in ports)

    @np.errstate(all="ignore")  # Garbage from a board may overflow.
    def result(self, delegate: str) -> NodeResult | UncomparedNode:
        op, errors = self._op, self._by_sample({})
        if max(errors).over_limit > 1 and not self._has_finite_operands():
            return UncomparedNode(op.index, delegate, "the node's inputs already held NaN or infinity")
        if max(errors).over_limit > 1 and (self._doubt or self._rounds_in_unknown_ways()):
            moved = self._reference.sensitivity(op, self._operands, self._right, self._precision, self._doubt)
            errors = self._by_sample(moved)
        return NodeResult(op.index, delegate, *max(errors), self._is_flat(), errors[0].over_limit <= 1)

    def _is_flat(self) -> bool:
        operands = (value for index in self._reference.operands(self._op) for value in self._operands(index))
        results = (_is_blank(value, tensor) for tensor in self._results for value in self._right[tensor.index])
        return all(results) or all(map(_is_one_value, operands))

    def _has_finite_operands(self) -> bool:
        values = (value for index in self._reference.operands(self._op) for value in self._operands(index))
        return all(np.isfinite(to_array(value)).all() for value in values if "float" in value.dtype)

    def _rounds_in_unknown_ways(self) -> bool:
        op, graph = self._op, self._graph
        if op.name in _INDICES_PORT or WeightedSum.of(self._reference.model, graph, op):
            return False
        holds_a_network = op.custom or op.calls or any(each.is_variable for each in graph.tensors_at(op.inputs))
        return bool(holds_a_network) or any("float" in graph.tensors[at].dtype for at in self._reference.operands(op))

    def _by_sample(self, sensitivity: Mapping[int, list[Array]]) -> list[NodeError]:
        return [
            max(errors) for errors in zip(*(self._errors(each, sensitivity) for each in self._results), strict=True)
        ]

    def _errors(self, tensor: Tensor, sensitivity: Mapping[int, list[Array]]) -> Iterator[NodeError]:
        for sample, (got, right) in enumerate(zip(self._got(tensor.index), self._right[tensor.index], strict=True)):
            if got.shape != right.shape:
                yield wrong(f"its shape is {list(got.shape)}, and should be {list(right.shape)}")
            elif got.data == right.data:
                yield IDENTICAL
            elif len(got.data) != len(right.data) or tensor.dtype == "string":
                yield wrong("its bytes differ")
            elif self._op.outputs.index(tensor.index) == _INDICES_PORT.get(self._op.name):
                yield self._error_of_choice(sample, to_array(got), to_array(right))
            else:
                moved = sensitivity[tensor.index][sample] if sensitivity else np.zeros(())
                yield self._error_of_values(tensor, sample, got, right, moved)

    def _error_of_values(
        self, tensor: Tensor, sample: int, got: OutputTensor, right: OutputTensor, moved: Array
    ) -> NodeError:
        (step, zero_point), op = quantisation(tensor), self._op
        kind = np.float32 if tensor.dtype in ("int8", "uint8", "int16") else np.float64
        ours, theirs = (_used(op, to_array(each), to_array(right), kind) for each in (got, right))
        may_always_tie = step and op.name in _RESCALING_OPS and len(self._reference.operands(op)) == 1
        error = partial(error_of, ours, theirs, in_steps=bool(step), zero=zero_point if may_always_tie else None)
        # Most nodes are within a step, and for those the weights need not be read.
        if step and np.abs(ours - theirs).max() <= 1 and (found := error(np.ones((), kind))).over_limit <= 1:
            return found
        values = {index: self._operands(index)[sample] for index in self._reference.operands(self._op)}
        explained = rounding(
            self._reference.model, self._graph, self._op, tensor, self._precision, values | {tensor.index: right}
        )
        if explained.any() and moved.ndim:  # A value may by chance have moved less than its neighbours.
            by_channel = np.sqrt(np.square(moved).reshape(-1, moved.shape[-1]).mean(axis=0))
            moved = np.maximum(np.maximum(moved, by_channel), by_channel.mean())
        return error((explained + moved) / (step or 1))

    def _error_of_choice(self, sample: int, got: Array, right: Array) -> NodeError:
        """Among equal values any index is right, so this compares the values that the indices point at."""
        data, parameter = self._graph.tensors_at(self._op.inputs[:2])
        value = self._operands(data.index)[sample]
        stored = self._reference.model.constant(parameter) or self._operands(parameter.index)[sample].data
        axis = -1 if self._op.name == "TOPK_V2" else int(np.frombuffer(stored, parameter.dtype)[0])
        values = np.moveaxis(real(value, data), axis, -1)
        if got.min() < 0 or got.max() >= values.shape[-1]:
            return wrong(f"it gives indices from {got.min()} to {got.max()}, for {values.shape[-1]} values")
        ours, theirs = (
            np.take_along_axis(values, each.reshape(*values.shape[:-1], -1).astype(int), -1) for each in (got, right)
        )
        tie = quantisation(data)[0] or 2 * self._precision.of_floats * np.abs(theirs) * ("float" in data.dtype)
        if missed := np.count_nonzero(np.abs(ours - theirs) > tie * 1.001):
            return wrong(f"{missed} of {got.size} indices are wrong, beyond any tie")
        return NodeError(0.0, "the same, except in ties")


def _used(op: Operator, values: Array, right: Array, kind: type) -> Array:
    values = real_values(values) if values.dtype.kind == "c" else values.astype(kind)
    return np.where(right > 0, values, 0) if op.name in _SCORES_PORT else values


def _is_blank(value: OutputTensor, tensor: Tensor) -> bool:
    """Whether a board that gave zero bytes, or the zero point, would have passed."""
    if tensor.dtype == "string" or not value.data:
        return False
    stored, (step, zero_point) = to_array(value), quantisation(tensor)
    if not step:
        return not stored.any()
    low, high = int(stored.min()), int(stored.max())
    return any(max(high - zero, zero - low) <= _FLAT_STEPS for zero in (0, zero_point))


def _is_one_value(value: OutputTensor) -> bool:
    """A few values, such as a shape, are often equal by nature."""
    if value.dtype == "string" or math.prod(value.shape) <= 8:
        return False
    stored = to_array(value)
    return bool(stored.flat[0] == stored.flat[-1] and (stored == stored.flat[0]).all())
