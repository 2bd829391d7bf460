"""The parts of a model, as plain data. Tensor and node indices are those of the subgraph that holds them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Optional

DISPATCH_OP = "DISPATCH_OP"  # the custom op that holds what one of LiteRT's compiler plugins made for an NPU
_UNPACKING_OPS = ("DEQUANTIZE", "DENSIFY")


@dataclass(frozen=True)
class Tensor:
    index: int
    name: str
    dtype: str
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...]  # -1 marks a free dimension; the same as `shape` when there is none
    scales: tuple[float, ...] = ()  # empty when not quantised, one for each channel when per-channel
    zero_points: tuple[int, ...] = ()
    quantized_dimension: int = 0
    is_variable: bool = False
    is_constant: bool = False
    is_sparse: bool = False
    buffer: int = 0
    block_size: int = 0  # of block-wise quantisation, whose scales are a tensor of their own


@dataclass(frozen=True)
class Operator:
    index: int
    name: str  # a builtin's, such as CONV_2D, or a custom op's own
    custom: bool
    builtin_code: int
    version: int
    inputs: tuple[int, ...]  # -1 stands for an optional input that is left out
    outputs: tuple[int, ...]
    calls: tuple[int, ...] = ()  # the subgraphs that it runs
    custom_options: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class Subgraph:
    index: int
    name: str
    tensors: Sequence[Tensor] = field(repr=False, hash=False)
    operators: tuple[Operator, ...] = field(repr=False)
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def tensors_at(self, indices: Iterable[int]) -> tuple[Tensor, ...]:
        """Optional inputs that are left out are skipped."""
        return tuple(self.tensors[index] for index in indices if index >= 0)

    def constant_producers(self, nodes: Iterable[int]) -> set[int]:
        """The DEQUANTIZE and DENSIFY nodes that unpack weights for `nodes`, directly or through each other."""
        chains: dict[int, tuple[int, ...]] = {}  # by unpacked tensor
        for op in self.operators:
            if op.custom or op.name not in _UNPACKING_OPS or not op.inputs or op.inputs[0] < 0:
                continue
            source = op.inputs[0]
            if source in chains or self.tensors[source].is_constant:
                chains.update(dict.fromkeys(op.outputs, (*chains.get(source, ())[-3:], op.index)))
        wanted = set(nodes)
        consumers = (op for op in self.operators if op.index in wanted)
        return {node for op in consumers for tensor in op.inputs for node in chains.get(tensor, ())}


@dataclass(frozen=True)
class SignatureDef:
    key: str
    subgraph: int
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]


@dataclass(frozen=True)
class EntryPoint:
    """What a job runs. Names are the signature's when one was asked for, and otherwise the tensors' own."""

    subgraph: int
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]


@dataclass(frozen=True)
class NeutronStamp:
    """What NXP's neutron-converter recorded in a file that it compiled."""

    version: Optional[str]
    target: Optional[str]


@dataclass(frozen=True)
class LiteRtStamp:
    """What LiteRT recorded in a file that one of its plugins compiled ahead of time."""

    maker: str
    soc: str
