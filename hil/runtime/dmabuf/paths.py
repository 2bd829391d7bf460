"""The ways from a dma-buf to a tensor."""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Optional, Union, cast

from hil.runtime.delegates import NativeDelegate
from hil.runtime.dmabuf import qnn
from hil.runtime.dmabuf.binding import Binding, BufferRegion
from hil.runtime.dmabuf.buffer import READ, WRITE, DmaBuffer, PinnedMapping
from hil.runtime.dmabuf.camera import CameraAdaptor
from hil.runtime.dmabuf.errors import DmaBufError, FormatError
from hil.runtime.dmabuf.extension import STOCK_IMAGES
from hil.runtime.dmabuf.formats import camera_format
from hil.runtime.dmabuf.heaps import allocate
from hil.runtime.dmabuf.vendor import DmaBuf
from hil.runtime.errors import DelegateError, InvalidArgumentError
from hil.runtime.executor import Executor
from hil.runtime.litert.executor import CompiledExecutor

if TYPE_CHECKING:
    from hil.runtime.interpreter import Interpreter

Buffers = Union[int, Sequence[DmaBuffer]]
BY_DELEGATE = "delegate"


def bind_tensor(
    interpreter: "Interpreter",
    path: str,
    tensor_index: int = 0,
    *,
    buffers: Buffers = 1,
    allocator: Optional[str] = None,
    camera_format: Optional[str] = None,
) -> Binding:
    """Put a tensor in dma-bufs. After an invoke, that makes VX compile again. Inputs are numbered first, then outputs.

    `path` is vx, hal, qnn or cpu. `buffers` is a count, or for vx and cpu your own. `allocator` is one of
    `allocators()`, or `delegate` to have VX export them. Bound buffers stay open for as long as the interpreter lives.
    """
    executor = interpreter._executor
    tensors = executor.inputs + executor.outputs
    if not 0 <= tensor_index < len(tensors):
        raise InvalidArgumentError(f"Tensor index {tensor_index} is out of range (count: {len(tensors)}).")
    chain = enumerate(interpreter._delegates)
    delegates = {f"delegate {position}": each for position, each in chain if isinstance(each, NativeDelegate)}
    binding = BindRequest(executor, delegates, tensors[tensor_index], buffers, allocator, camera_format).bind(path)
    if executor.has_invoked and binding.delegate and (vendor := DmaBuf(delegates[binding.delegate])).has_vx:
        vendor.invalidate_graph()  # or it would go on reading the tensor's old memory, without a word
    return binding


@dataclass(frozen=True)
class BindRequest:
    executor: Union[Executor, CompiledExecutor]
    delegates: Mapping[str, NativeDelegate]
    tensor: int  # graph-wide
    buffers: Buffers
    allocator: Optional[str]
    format: Optional[str]

    def bind(self, path: str) -> Binding:
        if path not in _PATHS:
            raise InvalidArgumentError(f"Unknown path {path!r}. Choose from: {', '.join(_PATHS)}.")
        if problem := conflict(path, self.count, not isinstance(self.buffers, int), self.allocator, self.format):
            raise InvalidArgumentError(problem)
        return _PATHS[path](self)

    @property
    def count(self) -> int:
        return self.buffers if isinstance(self.buffers, int) else len(self.buffers)

    @property
    def size(self) -> int:
        tensor = self.executor.tensor(self.tensor)
        if tensor.dtype == "string" or tensor.is_dynamic or not tensor.size:
            raise DmaBufError(f"The tensor {tensor.name!r} has no fixed size, so it cannot live in a dma-buf.")
        if self.format is None:
            return tensor.size
        if not is_image(tensor.dtype, tensor.shape):
            found = f"{tensor.name!r} is {tensor.dtype}{list(tensor.shape)}"
            raise DmaBufError(f"A camera format needs an 8-bit input of the shape [1, height, width, 3], but {found}.")
        return tensor.size // 3 * camera_format(self.format).channels

    def own_buffers(self) -> Sequence[DmaBuffer]:
        if isinstance(self.buffers, int):
            return [allocate(self.size, self.allocator) for _ in range(self.buffers)]
        return self.buffers

    def regions(self, buffers: Sequence[DmaBuffer], offset: int = 0) -> list[BufferRegion]:
        """The vendors check no size."""
        for buffer in buffers:
            if buffer.size < offset + self.size:
                raise InvalidArgumentError(f"A frame takes {self.size} bytes, but a buffer has {buffer.size - offset}.")
        return [BufferRegion(buffer, offset) for buffer in buffers]

    def exporting(self, symbol: str, missing: str) -> tuple[str, NativeDelegate]:
        for name, delegate in self.delegates.items():
            if hasattr(delegate.library, symbol):
                return name, delegate
        raise DmaBufError(f"No delegate in the chain exports {symbol}. {missing}")


def is_image(dtype: str, shape: Sequence[int]) -> bool:
    return dtype in ("uint8", "int8") and len(shape) == 4 and (shape[0], shape[3]) == (1, 3)


def conflict(path: str, count: int, imported: bool, allocator: Optional[str], format: Optional[str]) -> Optional[str]:
    """Why these settings cannot work on any board."""
    if count < 1:
        return "There has to be at least one buffer."
    if path in ("hal", "qnn") and (imported or allocator):
        return f"On the path {path} the delegate allocates the buffers. Use vx or cpu for a camera's or your own."
    if path == "hal" and count > 1:
        return "On the path hal the delegate has one buffer for each tensor. Ask for one, or use the path vx."
    if path in ("cpu", "qnn", "litert") and format:
        return f"Nothing converts a camera format on the path {path}. Use vx or hal."
    if allocator and (imported or (allocator == BY_DELEGATE and path != "vx")):
        return f"The allocator {allocator} cannot be used {'for imported buffers' if imported else 'on this path'}."
    return None


def _bind_vx(request: BindRequest) -> Binding:
    name, delegate = request.exporting("VxDelegateRegisterDmaBuf", STOCK_IMAGES)
    vendor = _supported(name, DmaBuf(delegate))
    _set_format(request, name, delegate)
    if request.allocator == BY_DELEGATE:
        exported = [vendor.request(request.tensor, "delegate", request.size) for _ in range(request.count)]
        handles = [handle for handle, _ in exported]
        regions = request.regions([DmaBuffer(description["fd"]) for _, description in exported])
    else:
        regions = request.regions(request.own_buffers())
        # The delegate does not duplicate descriptors.
        weakref.finalize(delegate, list.clear, [region.buffer.pin() for region in regions]).atexit = False
        handles = [vendor.register(region.buffer.fileno(), request.size) for region in regions]
        for handle in handles:
            vendor.bind_to_tensor(handle, request.tensor)

    @contextmanager
    def use(index: int) -> Iterator[None]:
        vendor.set_active(request.tensor, handles[index])
        vendor.sync_for_device_by_handle(handles[index])
        yield
        vendor.sync_for_cpu_by_handle(handles[index])

    return Binding(regions, request.size, use, name)


def _bind_hal(request: BindRequest) -> Binding:
    name, delegate = request.exporting("hal_dmabuf_get_tensor_info", STOCK_IMAGES)
    vendor = _supported(name, DmaBuf(delegate))
    _set_format(request, name, delegate)
    if vendor.has_vx and vendor.active_buffer(request.tensor) is None:
        vendor.request(request.tensor, "delegate", request.size)  # unlike Neutron, VX has none until it is asked
    try:
        info = vendor.tensor_info(request.tensor)
    except DelegateError as error:
        reason = "Only the inputs and outputs of its own partitions have one."
        raise DmaBufError(f"{name} has no dma-buf for tensor {request.tensor}. {reason} {error}") from None

    @contextmanager
    def use(_: int) -> Iterator[None]:
        vendor.sync_for_device(request.tensor)
        yield
        vendor.sync_for_cpu(request.tensor)

    return Binding(request.regions([DmaBuffer(info["fd"])], info["offset"]), request.size, use, name)


def _bind_cpu(request: BindRequest) -> Binding:
    if isinstance(request.executor, CompiledExecutor):
        return _tensor_buffers(request, request.executor, as_dmabuf=False)
    regions = request.regions(request.own_buffers())
    if not all(region.buffer.writable for region in regions):
        raise InvalidArgumentError("TFLite may write to any tensor, so a read-only dma-buf cannot be its memory.")
    return _custom_allocation(request, regions, [region.buffer.pin() for region in regions], None)


def _bind_litert(request: BindRequest) -> Binding:
    executor = request.executor
    if not isinstance(executor, CompiledExecutor):
        raise DmaBufError("The path litert needs the engine of that name. Add 'engine: litert' to the case.")
    if not executor.library.has_dmabuf:
        raise DmaBufError(
            f"{executor.library.path} was built without DMA-BUF tensor buffers, as LiteRT's wheels for Linux are. "
            "Use a build with LITERT_HAS_DMABUF_SUPPORT, or the path cpu."
        )
    return _tensor_buffers(request, executor, as_dmabuf=True)


def _tensor_buffers(request: BindRequest, executor: CompiledExecutor, *, as_dmabuf: bool) -> Binding:
    if request.count > 1 and executor.tensor(request.tensor).is_released_twice:
        raise DmaBufError(
            "LiteRT 2.1.0 frees the NPU's first input buffer when a second takes its place, so an application that "
            "cycles through buffers goes on to use freed memory. Use one buffer, or a later LiteRT."
        )
    regions = request.regions(request.own_buffers())
    pins = [region.buffer.pin() for region in regions]
    buffers = [
        executor.wrap_input(request.tensor, pin.address, region.buffer.fileno() if as_dmabuf else None, pin)
        for region, pin in zip(regions, pins)
    ]

    @contextmanager
    def use(index: int) -> Iterator[None]:
        executor.use_input(request.tensor, buffers[index])
        with regions[index].buffer.synced(READ | WRITE):
            yield

    return Binding(regions, request.size, use, executor.dmabuf_importer(request.tensor) if as_dmabuf else None)


def _bind_qnn(request: BindRequest) -> Binding:
    name, delegate = request.exporting(qnn.ALLOCATE, "It comes with the QNN delegate.")
    memory = [qnn.SharedMemory(delegate.library, request.size) for _ in range(request.count)]
    return _custom_allocation(request, [each.region() for each in memory], memory, name)


def _custom_allocation(
    request: BindRequest,
    regions: list[BufferRegion],
    memory: Sequence[Union[PinnedMapping, qnn.SharedMemory]],
    delegate: Optional[str],
) -> Binding:
    executor, size = cast(Executor, request.executor), request.size

    def point_at(index: int, owner: object = None) -> None:
        executor.set_custom_allocation(request.tensor, memory[index].address, size, owner)
        executor.allocate()

    @contextmanager
    def use(index: int) -> Iterator[None]:
        if executor.tensor(request.tensor).struct.data != memory[index].address:
            point_at(index)
        # Either way the CPU may be what touches the memory.
        with regions[index].buffer.synced(READ | WRITE):
            yield

    point_at(0, owner=memory)
    return Binding(regions, size, use, delegate)


def _supported(name: str, vendor: DmaBuf) -> DmaBuf:
    if not vendor.is_supported():
        raise DmaBufError(
            f"{name} has the DMA-BUF functions, but says that they are not supported. VX needs a DMA heap that it may "
            "open. Neutron needs a NeutronGraph, EdgeFirst's kernel patch, and NEUTRON_ENABLE_ZERO_COPY not set to 0."
        )
    return vendor


def _set_format(request: BindRequest, name: str, delegate: NativeDelegate) -> None:
    if request.format is None:
        return
    adaptor, format = CameraAdaptor(delegate), camera_format(request.format).name
    if not adaptor.has_vx:
        raise DmaBufError(f"{name} has no CameraAdaptor. Only EdgeFirst's fork of the VX delegate has one.")
    if not adaptor.is_supported(format):
        raise FormatError(f"{name} would accept the format {format}, but does not convert it.")
    adaptor.set_format(request.tensor, format)


_PATHS = {"vx": _bind_vx, "hal": _bind_hal, "qnn": _bind_qnn, "cpu": _bind_cpu, "litert": _bind_litert}
