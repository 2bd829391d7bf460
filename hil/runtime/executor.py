"""One interpreter, under either engine, with graph-wide tensor indices and bytes in place of arrays."""

import math
import weakref
from collections.abc import Mapping, Sequence
from ctypes import memmove
from typing import Optional, Union

from hil.model import Model
from hil.runtime import abi
from hil.runtime.custom_ops import install_kernel
from hil.runtime.delegates import AnyDelegate, NativeDelegate, WheelXnnpack
from hil.runtime.engines import Engine
from hil.runtime.engines.c import CEngine
from hil.runtime.engines.wheel import WheelEngine, needs_c_library
from hil.runtime.errors import FenceError, InvalidArgumentError, TfLiteError
from hil.runtime.graph import LiveGraph, LiveTensor
from hil.runtime.hooks import Fence, PlanProbe, hidden_nodes
from hil.runtime.library import Library
from hil.runtime.order import explaining_allocation, explaining_refusal
from hil.runtime.placement import DelegateLedger
from hil.runtime.profiler import Profiler
from hil.runtime.strings import unpack_strings

_MAX_INT = 2**31 - 1
_BLOCKWISE_OPS = ("FULLY_CONNECTED", "EMBEDDING_LOOKUP")


class Executor:
    def __init__(
        self,
        model: Model,
        library: Optional[Library],
        *,
        file: Optional[str] = None,
        threads: Optional[int] = None,
        wheel_xnnpack: bool = False,
        wheel_options: Optional[Mapping[str, object]] = None,
        profiler: Optional[Profiler] = None,
    ) -> None:
        """Without a library the wheel engine runs, which must know now whether XNNPACK will be applied."""
        self.model = model
        self.engine: Engine
        if library:
            self.engine = CEngine(library, model, file, threads, profiler._pointer if profiler is not None else None)
        elif profiler is not None:
            raise needs_c_library("profile")
        else:
            self.engine = WheelEngine(model, file, threads, wheel_xnnpack, wheel_options or {})
        self._custom_sizes: dict[int, int] = {}
        probe = PlanProbe()
        self._borrowed: list[object] = [probe, profiler]
        self._finalizer = weakref.finalize(self._lifetime(), _destroy, self.engine, self._borrowed)
        self._finalizer.atexit = False
        self._modify_graph(probe.pointer, probe)
        self.graphs = _by_subgraph(model, list(probe.graphs.values()))
        _refuse_lost_scales(model, self.graphs)
        self.ledger = DelegateLedger(model, self.graphs)

    def _lifetime(self) -> object:
        """The interpreter is destroyed when this is."""
        return self

    def close(self) -> None:
        """Destroy the interpreter, then the delegates that nothing else refers to. Nothing may be used afterwards."""
        self.graphs.clear()
        self._finalizer()

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.model.subgraphs[0].inputs

    @property
    def outputs(self) -> tuple[int, ...]:
        return self.model.subgraphs[0].outputs

    def tensor(self, index: int, subgraph: int = 0) -> LiveTensor:
        if subgraph not in self.graphs:
            raise InvalidArgumentError(f"The interpreter has no subgraph {subgraph}.")
        tensor = self.graphs[subgraph].tensor(index)
        # TFLite keeps the old address when such a tensor grows.
        if subgraph == 0 and index in self._custom_sizes and tensor.size > self._custom_sizes[index]:
            raise InvalidArgumentError(
                f"Tensor {index} ({tensor.name}) has grown to {tensor.size} bytes, but is bound to a buffer of "
                f"{self._custom_sizes[index]}. Resize before binding."
            )
        return tensor

    def add_custom_op(self, name: str, kernel: abi.TfLiteRegistration) -> None:
        """Before any delegate. Cases may share a list of ops, so the model need not have this one."""
        names = {op.name for op in self.model.operators() if op.custom}
        if name not in names and (meant := [each for each in names if each.lower() == name.lower()]):
            raise InvalidArgumentError(
                f"The custom op {name} is spelt {meant[0]} in the model. Use that name.", reason="custom-op-kernel"
            )
        for index, graph in self.graphs.items():
            for operator in self.model.subgraphs[index].operators:
                if operator.custom and operator.name == name:
                    install_kernel(graph, operator.index, kernel)
        self.ledger.own_ops.add(name)

    def apply(self, name: str, delegate: AnyDelegate, exclude_nodes: Sequence[int] = (), subgraph: int = 0) -> None:
        """`exclude_nodes` are nodes of `subgraph`. After an error the interpreter may be unusable."""
        self._borrowed.append(delegate)
        if isinstance(delegate, WheelXnnpack):
            self._apply_wheel_xnnpack(name, delegate)
        else:
            self._apply_native(name, delegate, exclude_nodes, subgraph)

    def _apply_wheel_xnnpack(self, name: str, delegate: WheelXnnpack) -> None:
        if not isinstance(self.engine, WheelEngine):
            raise InvalidArgumentError(
                "This XNNPACK delegate is a wheel's. Give xnnpack_delegate the library_path too."
            )
        with self.ledger.applying(name, None):
            self.engine.apply_xnnpack(delegate.threads)

    def _apply_native(self, name: str, delegate: NativeDelegate, exclude_nodes: Sequence[int], subgraph: int) -> None:
        fence = None
        if exclude_nodes:
            hidden = hidden_nodes(self.model.subgraphs[subgraph], exclude_nodes)
            fence = Fence(name, delegate.pointer, self.graphs[subgraph], hidden)
            self._borrowed.append(fence)
        explaining = explaining_refusal(name, delegate.pointer, self.ledger, subgraph)
        with explaining, self.ledger.applying(name, delegate.pointer):
            self._modify_graph((fence or delegate).pointer, fence)
        if fence and (taken := sorted(fence.hidden.intersection(self.ledger.nodes_of(name, subgraph)))):
            raise FenceError(f"exclude_nodes cannot work on {name}: it ignores the fence, and took nodes {taken}.")

    def _modify_graph(self, pointer: int, hook: Union[PlanProbe, Fence, None]) -> None:
        try:
            self.engine.modify_graph(pointer)
        finally:
            if hook and hook.failure:
                raise hook.failure

    def resize(self, index: int, shape: Sequence[int], subgraph: int = 0) -> None:
        """Allocate afterwards."""
        if index not in self.model.subgraphs[subgraph].inputs:
            raise InvalidArgumentError(f"Tensor {index} is not an input, so it cannot be resized.")
        if not all(0 <= size <= _MAX_INT for size in shape) or math.prod(shape) > _MAX_INT:
            raise InvalidArgumentError(
                f"{list(shape)} is not a shape: sizes and their product run from 0 to 2**31 - 1."
            )
        self.engine.resize(subgraph, index, shape)

    def allocate(self, subgraph: int = 0) -> None:
        with explaining_allocation(self.ledger, subgraph):
            self.engine.allocate(subgraph)
        for index in self.model.subgraphs[subgraph].inputs:
            tensor = self.tensor(index, subgraph)
            if tensor.dtype == "string":  # kernels crash on one that is unwritten, or shorter than its shape
                count = math.prod(tensor.shape)
                if not tensor.struct.data or len(unpack_strings(tensor.read())) != count:
                    self.engine.write_strings(subgraph, tensor, [b""] * count)

    def write(self, index: int, data: bytes, subgraph: int = 0) -> None:
        """`data` is in TFLite's own layout."""
        tensor = self.tensor(index, subgraph)
        if tensor.struct.allocation_type == abi.ALLOCATION_READ_ONLY:
            raise InvalidArgumentError(f"Tensor {index} ({tensor.name}) is a constant.")
        if tensor.dtype == "string":
            strings, count = unpack_strings(data), math.prod(tensor.shape)
            if len(strings) != count:
                raise InvalidArgumentError(f"Tensor {index} ({tensor.name}) takes {count} strings, not {len(strings)}.")
            self.engine.write_strings(subgraph, tensor, strings)
        elif len(data) != tensor.size:
            raise InvalidArgumentError(f"Tensor {index} ({tensor.name}) takes {tensor.size} bytes, not {len(data)}.")
        elif data:
            memmove(tensor.address, data, len(data))

    def set_custom_allocation(self, index: int, address: int, size: int, owner: object = None) -> None:
        """Put a tensor of the main graph in memory aligned to 64 bytes, which `owner` keeps valid. Then allocate."""
        self.tensor(index)  # TFLite does not check the index
        self.engine.set_custom_allocation(index, address, size)
        self._custom_sizes[index] = size
        if owner is not None:
            self._borrowed.append(owner)


def _destroy(engine: Engine, borrowed: list[object]) -> None:
    engine.close()
    while borrowed:
        borrowed.pop()


def _refuse_lost_scales(model: Model, graphs: dict[int, LiveGraph]) -> None:
    """A TFLite that predates block-wise quantisation drops it without a word, then gives zeros or crashes."""
    for index, graph in graphs.items():
        subgraph = model.subgraphs[index]
        for op in subgraph.operators:
            for weights in subgraph.tensors_at(op.inputs[1:2] if op.name in _BLOCKWISE_OPS else ()):
                if weights.block_size and not graph.tensor(weights.index).struct.quantization.type:
                    raise TfLiteError(
                        f"This TFLite cannot read the block-wise quantisation of tensor {weights.index} "
                        f"({weights.name}). Use a newer one, or quantise the weights per channel.",
                        reason="blockwise-weights",
                    )


def _by_subgraph(model: Model, graphs: list[LiveGraph]) -> dict[int, LiveGraph]:
    """TFLite offers no delegate the subgraphs that its own benchmark adds."""
    indices = [each.index for each in model.subgraphs]
    if len(graphs) != len(indices):
        indices = [each.index for each in model.subgraphs if not (each.name or "").startswith("VALIDATION:")]
    if len(graphs) != len(indices):
        raise TfLiteError(f"TFLite showed {len(graphs)} of the model's {len(indices)} subgraphs.")
    return dict(zip(indices, graphs))
