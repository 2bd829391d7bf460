"""A live subgraph, seen through its TfLiteContext. The same under both engines."""

from ctypes import byref, c_void_p, sizeof, string_at
from typing import NamedTuple

from hil.model import dtypes
from hil.runtime import abi
from hil.runtime.errors import InvalidArgumentError, TfLiteError


class DelegatePartition(NamedTuple):
    node: int  # of the kernel that stands for the partition
    delegate: int  # address of the TfLiteDelegate that made it
    kernel: str
    replaced: tuple[int, ...]


class ExecutionPlan(NamedTuple):
    cpu_nodes: tuple[int, ...]
    partitions: tuple[DelegatePartition, ...]


class LiveTensor:
    """Looks itself up on every use, since TFLite moves its table of tensors when kernels add to it."""

    def __init__(self, context: abi.TfLiteContext, index: int) -> None:
        if not 0 <= index < context.tensors_size:
            raise InvalidArgumentError(f"Tensor index {index} is out of range (count: {context.tensors_size}).")
        self._context = context
        self.index = index

    @property
    def struct(self) -> abi.TfLiteTensor:
        return abi.TfLiteTensor.from_address(self._context.tensors + self.index * sizeof(abi.TfLiteTensor))

    @property
    def name(self) -> str:
        return abi.text(self.struct.name)

    @property
    def dtype(self) -> str:
        return dtypes.from_c(self.struct.type)

    @property
    def shape(self) -> tuple[int, ...]:
        return abi.read_ints(self.struct.dims)

    @property
    def size(self) -> int:
        """In bytes."""
        return int(self.struct.bytes)

    @property
    def scale(self) -> float:
        return float(self.struct.scale)

    @property
    def zero_point(self) -> int:
        return int(self.struct.zero_point)

    @property
    def is_dynamic(self) -> bool:
        return bool(self.struct.allocation_type == abi.ALLOCATION_DYNAMIC)

    @property
    def address(self) -> int:
        struct = self.struct
        if not struct.data and struct.bytes:
            raise TfLiteError(f"Tensor {self.index} ({self.name}) has no data. Allocate tensors, or invoke, first.")
        return struct.data or 0

    def read(self) -> bytes:
        return string_at(self.address, self.size) if self.size else b""


class LiveGraph:
    """Made while TFLite prepares a delegate, the only time that a context shows the two functions kept here."""

    def __init__(self, address: int) -> None:
        self.address = address
        self.context = abi.TfLiteContext.from_address(address)
        self._get_plan = abi.GetExecutionPlan(self.context.GetExecutionPlan)
        self._get_node = abi.GetNodeAndRegistration(self.context.GetNodeAndRegistration)

    def tensor(self, index: int) -> LiveTensor:
        return LiveTensor(self.context, index)

    def node_order(self) -> tuple[int, ...]:
        plan = c_void_p()
        if self._get_plan(self.address, byref(plan)) != abi.OK:
            raise TfLiteError("TFLite refused to show its execution plan.")
        return abi.read_ints(plan.value)

    def node(self, index: int) -> tuple[abi.TfLiteNode, abi.TfLiteRegistration]:
        node, registration = c_void_p(), c_void_p()
        self._get_node(self.address, index, byref(node), byref(registration))
        if not node.value or not registration.value:
            raise TfLiteError(f"TFLite refused to show node {index}.")
        return abi.TfLiteNode.from_address(node.value), abi.TfLiteRegistration.from_address(registration.value)

    def plan(self, model_nodes: int) -> ExecutionPlan:
        """TFLite numbers the kernels of delegates after the model's own nodes."""
        order = self.node_order()
        kernels = {index for index in order if index >= model_nodes and self.node(index)[0].delegate}
        partitions = tuple(self._partition(index) for index in order if index in kernels)
        return ExecutionPlan(tuple(index for index in order if index not in kernels), partitions)

    def has_dynamic_tensors(self) -> bool:
        """Whether invoking can resize a tensor, and so move all of them."""
        outputs = (index for node in self.node_order() for index in abi.read_ints(self.node(node)[0].outputs))
        return any(self.tensor(index).is_dynamic for index in outputs if index >= 0)

    def _partition(self, index: int) -> DelegatePartition:
        node, registration = self.node(index)
        opaque = not abi.TfLiteDelegate.from_address(node.delegate).Prepare
        params = (abi.TfLiteOpaqueDelegateParams if opaque else abi.TfLiteDelegateParams).from_address(
            node.builtin_data
        )
        name = registration.custom_name
        if not name and opaque and registration.registration_external:
            name = registration.registration_external[0]
        return DelegatePartition(
            index, node.delegate, abi.text(name) or "unnamed", abi.read_ints(params.nodes_to_replace)
        )
