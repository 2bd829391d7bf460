"""The values of a graph's tensors, one for each sample."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hil.inputs.arrays import Array, integer_range, real_values, to_array, to_buffer
from hil.inputs.tensor_specs import quantisation
from hil.model import EntryPoint, Subgraph, Tensor
from hil.protocol.files import Blob, InputTensor, Outputs, OutputTensor, Sample

Values = Callable[[int], Sequence[OutputTensor]]  # It takes a tensor's index.
_ALIKE = 0.01  # This is a part of the mean size of the values.


def received(
    entry: EntryPoint, samples: Sequence[Sample], tensors: Sequence[int], outputs: Sequence[Outputs]
) -> Values:
    """The outputs of a `TapTask`, and the model's inputs. They wait in a file, and are read when they are needed."""
    places, inputs = {index: at for at, index in enumerate(tensors)}, [each.index for each in entry.inputs]

    def values(index: int) -> list[OutputTensor]:
        if index not in inputs:  # An input that is also an output counts as it was sent.
            return [tensor for (tensor,) in outputs[places[index] :: len(tensors)]]
        fed = (sample[inputs.index(index)] for sample in samples)
        return [OutputTensor("", each.dtype, each.shape, each.data.read()) for each in fed]

    return values


def scrambled(graph: Subgraph, values: Values) -> Values:
    """Replace the values with random ones, except the model's inputs and plain integers, which may be indices."""

    def at_random(tensor: Tensor, value: OutputTensor) -> OutputTensor:
        random = np.random.default_rng(tensor.index)
        if tensor.index in graph.inputs or not (quantisation(tensor)[0] or "float" in tensor.dtype):
            return value
        if "float" in tensor.dtype:
            drawn = random.uniform(-1, 1, value.shape) * max(1, np.abs(real(value, tensor)).max(initial=0))
        else:
            drawn = random.integers(*integer_range(tensor.dtype), value.shape, endpoint=True)
        return replace(value, data=to_buffer(np.asarray(drawn), tensor.dtype))

    return lambda index: [at_random(graph.tensors[index], each) for each in values(index)]


def as_samples(columns: Sequence[Sequence[OutputTensor]]) -> tuple[Sample, ...]:
    """Each column has one input's value in every sample."""
    return tuple(
        tuple(InputTensor(each.dtype, each.shape, Blob.of_bytes(each.data)) for each in sample)
        for sample in zip(*columns, strict=True)
    )


@np.errstate(all="ignore")
def are_alike(one: OutputTensor, other: OutputTensor) -> bool:
    if one.data == other.data or len(one.data) != len(other.data) or one.dtype == "string":
        return one.data == other.data
    first, second = (np.nan_to_num(real_values(to_array(each), each.scale, each.zero_point)) for each in (one, other))
    return bool(np.abs(first.ravel() - second.ravel()).sum() <= _ALIKE * np.abs(second).sum())


def real(value: OutputTensor, tensor: Tensor) -> Array:
    """NaN and infinity count as zero, since they must not widen a limit."""
    return np.nan_to_num(real_values(to_array(value), *quantisation(tensor)), copy=False, posinf=0, neginf=0)
