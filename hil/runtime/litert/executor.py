"""One compiled model, with the methods of `hil.runtime.executor.Executor` that a job uses."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from ctypes import byref, c_int, c_size_t, c_void_p
from functools import partial
from typing import Optional

from hil.model import EntryPoint, Model
from hil.runtime.errors import InvalidArgumentError, LibraryError, TfLiteError
from hil.runtime.litert import abi
from hil.runtime.litert.buffers import BufferedTensor
from hil.runtime.litert.chain import Accelerator, AcceleratorError, ChainWatcher
from hil.runtime.litert.environment import environment_for
from hil.runtime.litert.folders import folders_of
from hil.runtime.litert.library import LiteRt
from hil.runtime.litert.options import OptionValues, add_options, cpu_values, gpu_values
from hil.runtime.litert.profiling import profile_run
from hil.runtime.profiler import Profiler


class CompiledExecutor:
    """It runs one entry of the model, so the `subgraph` that its methods take is always that entry's."""

    def __init__(self, model: Model, entry: EntryPoint, library: LiteRt, profiler: Optional[Profiler] = None) -> None:
        self.model, self.library = model, library
        self._subgraph, self._profiler = entry.subgraph, profiler
        self._signature = c_size_t(_signature_index(model, entry.subgraph))
        self._owned = ExitStack()
        self._tensors: dict[int, BufferedTensor] = {}
        self._borrowed: list[object] = []

    @property
    def engine(self) -> "CompiledExecutor":
        """It invokes by itself, with no engine below it."""
        return self

    def compile(
        self,
        chain: Mapping[int, Accelerator],
        file: Optional[str],
        threads: int,
        announce: Callable[[str], None],
        cache_dir: Callable[[], str],
    ) -> None:
        """`chain` goes by hardware. An accelerator that does not load, or fails, raises AcceleratorError."""
        if any(tensor.is_variable for graph in self.model.subgraphs for tensor in graph.tensors):
            raise InvalidArgumentError(
                "The litert engine cannot run this model: LiteRT refuses variable tensors.",
                reason="model-not-for-litert",
            )
        self._environment = environment_for(self.library, folders_of(self.library, chain, cache_dir))
        for hardware, accelerator in chain.items():
            if not self._environment.hardware & hardware:
                raise AcceleratorError(
                    _not_loaded(self.library, hardware), accelerator.name, loaded=False, reason="no-delegate"
                )
        graph = self.model.subgraphs[self._subgraph]
        self._inputs = [BufferedTensor(self._environment, each) for each in graph.tensors_at(graph.inputs)]
        self._outputs = [BufferedTensor(self._environment, each) for each in graph.tensors_at(graph.outputs)]
        watcher = self._watcher = ChainWatcher(self.model, self._subgraph, chain, announce)
        self.graphs, self.ledger = watcher.graphs, watcher.ledger
        cpu = cpu_values(chain.get(abi.CPU), threads)
        model, options = self._open_model(file), self._options(chain, cpu)
        if npu := chain.get(abi.NPU):
            announce(npu.name)  # its plugin compiles before any accelerator has its turn
        self._handle = self._compile(model, options)
        watcher.finish()
        # A later release may rename this group of options again, and would then pass over it.
        if self.graphs[self._subgraph].threads != cpu["num_threads"]:
            raise LibraryError(f"LiteRT {self.library.version} ignores the CPU's options as hil gives them.")
        if npu and not any(each.has_dispatch_op for each in self.graphs.values()):
            raise _nothing_compiled(npu)
        if npu and self.library.release < (2, 1, 2):
            ops = (graph.operators[node] for node in self.ledger.nodes_of(npu.name, self._subgraph))
            dispatched = {index for op in ops for index in (*op.inputs, *op.outputs)}
            for tensor in (*self._inputs, *self._outputs):
                tensor.is_released_twice = tensor.index in dispatched

    def close(self) -> None:
        self._owned.close()
        self._borrowed.clear()

    def tensor(self, index: int, subgraph: int = 0) -> BufferedTensor:
        return next(each for each in (*self._outputs, *self._inputs) if each.index == index)

    def write(self, index: int, data: bytes, subgraph: int = 0) -> None:
        self._input(index).write(data)

    def resize(self, index: int, shape: Sequence[int], subgraph: int = 0) -> None:
        """Before `allocate`."""
        tensor = self._input(index)
        where = (self._handle, self._signature, c_size_t(self._inputs.index(tensor)))
        dims = (c_int * len(shape))(*shape)
        self.library.call("CompiledModelResizeInputTensorNonStrict", *where, dims, c_size_t(len(dims)))
        tensor.shape = tuple(shape)

    def allocate(self, subgraph: int = 0) -> None:
        layouts = (abi.LiteRtLayout * len(self._outputs))()
        where = (self._handle, self._signature)
        self.library.call("GetCompiledModelOutputTensorLayouts", *where, c_size_t(len(layouts)), layouts, True)
        for tensor, layout in zip(self._outputs, layouts):
            tensor.shape = layout.shape
        for side, tensors in (("Input", self._inputs), ("Output", self._outputs)):
            for position, tensor in enumerate(tensors):
                needs = self.library.get(f"GetCompiledModel{side}BufferRequirements", *where, c_size_t(position))
                tensor.allocate(needs)
        self._buffers = [
            (c_void_p * len(side))(*(each.handle for each in side)) for side in (self._inputs, self._outputs)
        ]

    def wrap_input(self, index: int, address: int, dmabuf_fd: Optional[int], owner: object) -> c_void_p:
        """A buffer for `use_input`, in memory that `owner` keeps valid. A descriptor marks it as a dma-buf."""
        self._borrowed.append(owner)
        return self._input(index).wrap(address, dmabuf_fd)

    def use_input(self, index: int, buffer: c_void_p) -> None:
        self._buffers[0][self._inputs.index(self._input(index))] = buffer

    def dmabuf_importer(self, index: int) -> Optional[str]:
        """The accelerator that takes this input as a dma-buf. Otherwise the CPU reads it through its mapping."""
        return self.ledger.applied[0] if abi.DMA_BUF in self._input(index).accepted_types else None

    def invoker(self, subgraph: int = 0) -> Callable[[], int]:
        inputs, outputs = self._buffers
        buffers = (c_size_t(len(inputs)), inputs, c_size_t(len(outputs)), outputs)
        run: Callable[[], int] = partial(
            self.library.function("RunCompiledModel"), self._handle, self._signature, *buffers
        )
        if on_device := [tensor for tensor in self._outputs if tensor.on_device]:
            run = partial(_then_fetch, run, on_device)
        if self._profiler is None:
            return run
        return partial(profile_run, run, self.library, self._handle, self._watcher, self._profiler)

    def fail(self, status: int) -> None:
        raise TfLiteError(f"LiteRtRunCompiledModel failed with {abi.status_name(status)}; see the log.")

    def reset_variables(self) -> None:
        """That concerns only variable tensors, and LiteRT loads no model that has one."""

    def _input(self, index: int) -> BufferedTensor:
        return next(each for each in self._inputs if each.index == index)

    def _own(self, kind: str, handle: c_void_p) -> c_void_p:
        self._owned.callback(self.library.function(f"Destroy{kind}"), handle)
        return handle

    def _open_model(self, file: Optional[str]) -> c_void_p:
        first = (self._environment.handle,) if self.library.release >= (2, 1, 6) else ()
        if file:  # dispatch libraries map their bytecode from the file
            return self._own("Model", self.library.get("CreateModelFromFile", *first, os.fsencode(file)))
        self._borrowed.append(data := bytes(self.model.data))
        return self._own("Model", self.library.get("CreateModelFromBuffer", *first, data, c_size_t(len(data))))

    def _options(self, chain: Mapping[int, Accelerator], cpu: OptionValues) -> c_void_p:
        options = self._own("Options", self.library.get("CreateOptions"))
        self.library.call("SetOptionsHardwareAccelerators", options, sum({abi.CPU, *chain}))
        add_options(self.library, options, "Cpu", cpu)
        add_options(self.library, options, "Gpu", gpu_values(chain.get(abi.GPU)))
        add_options(self.library, options, "Runtime", {} if self._profiler is None else {"enable_profiling": True})
        return options

    def _compile(self, model: c_void_p, options: c_void_p) -> c_void_p:
        handle, watcher = c_void_p(), self._watcher
        with self._environment.watched_by(watcher):
            status = self.library.function("CreateCompiledModel")(
                self._environment.handle, model, options, byref(handle)
            )
        if not status:
            for tensor in (*self._inputs, *self._outputs):
                self._owned.callback(tensor.close)
            self._own("CompiledModel", handle)
        self._owned.callback(watcher.graphs.clear)
        if watcher.failure:
            raise watcher.failure
        if status and watcher.current:
            name, loaded = watcher.current.name, watcher.has_delegate
            step = f"apply {name}" if loaded else f"start {name}, for which it may have found no device or driver"
            raise AcceleratorError(f"LiteRT could not {step}: {abi.status_name(status)}.", name, loaded=loaded)
        if status:
            raise TfLiteError(f"LiteRtCreateCompiledModel failed with {abi.status_name(status)}; see the log.")
        return handle


def _then_fetch(run: Callable[[], int], outputs: Sequence[BufferedTensor]) -> int:
    """A run only queues the GPU's work. The inference is over when its outputs can be read."""
    status = run()
    for tensor in () if status else outputs:
        tensor.read()
    return status


def _signature_index(model: Model, subgraph: int) -> int:
    subgraphs = [each.subgraph for each in model.signatures] or [0]
    if subgraph not in subgraphs:
        keys = ", ".join(each.key for each in model.signatures)
        raise InvalidArgumentError(f"LiteRT runs this model only by its signatures. Name one with `signature`: {keys}.")
    return subgraphs.index(subgraph)


def _not_loaded(library: LiteRt, hardware: int) -> str:
    name = {abi.CPU: "CPU", abi.GPU: "GPU", abi.NPU: "NPU"}[hardware]
    where = (
        "on the loader's path" if library.release < (2, 1, 2) else "beside libLiteRt.so, or in the option library_dir"
    )
    fix = f" It needs a library such as libLiteRtWebGpuAccelerator.so {where}." if hardware == abi.GPU else ""
    return f"LiteRT's {name} accelerator did not load, and an application would go on without it.{fix}"


def _nothing_compiled(npu: Accelerator) -> AcceleratorError:
    if "plugin_dir" in npu.options:
        message = "LiteRT's compiler plugin compiled nothing for the NPU, and an application would go on without it."
        return AcceleratorError(message, npu.name, loaded=True, reason="nothing-compiled")
    message = (
        "LiteRT's NPU accelerator has nothing to run, since the model has no DISPATCH_OP. "
        "Compile it ahead of time, or name a compiler plugin's folder with plugin_dir."
    )
    return AcceleratorError(message, npu.name, loaded=True, reason="no-dispatch-op")
