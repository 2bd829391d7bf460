"""A job's model, loaded and ready to invoke. Every task starts here."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from time import perf_counter
from typing import Optional, Union, cast

from hil.agent.tasks import ProgressReporter
from hil.agent.tasks.chain import AcceleratorChain, DelegateChain, Rebuild
from hil.model import Model
from hil.model.source import read_file
from hil.protocol.evidence import EngineInfo, Load
from hil.protocol.files import Outputs, OutputTensor, Sample, local_path
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.placement import Placement
from hil.runtime.custom_ops import load_kernel
from hil.runtime.delegates import NativeDelegate, xnnpack
from hil.runtime.engines.wheel import find_wheel
from hil.runtime.errors import InvalidArgumentError, TfLiteError
from hil.runtime.executor import Executor
from hil.runtime.library import Library, find_library
from hil.runtime.litert.executor import CompiledExecutor
from hil.runtime.litert.library import LiteRt, find_litert
from hil.runtime.order import mentions_unresolved_op
from hil.runtime.profiler import Profiler

AnyExecutor = Union[Executor, CompiledExecutor]
_LOADS: list[Load] = []  # of this process, which runs one job


def engine_for(job: Job) -> Union[Library, LiteRt, None]:
    """Load the runtime itself, once for the process: LiteRT, TFLite's C library, or else a wheel, which gives None."""
    named = None if job.library is None else local_path(job.library)
    if job.engine == "litert":
        return find_litert(named)
    library = find_library(named)
    if library is None:
        # The wheels import numpy, whose idle BLAS threads would spin and count as the model's CPU time.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        find_wheel()
    return library


class LoadedModel:
    """Leaving the `with` block destroys the interpreter and its delegates."""

    # A new one whenever the inputs change shape, or an optional delegate is dropped, which `first_invoke` can still do.
    interpreter: AnyExecutor

    def __init__(
        self,
        job: Job,
        progress: ProgressReporter,
        *,
        delegates: Optional[Sequence[DelegateSpec]] = None,
        report: bool = True,
        profiler: Optional[Profiler] = None,
    ) -> None:
        """Without `report`, the evidence's engine, delegates and placement are left alone."""
        progress.phase("load")
        self._own_chain = delegates is None
        job = job if delegates is None else replace(job, delegates=tuple(delegates))
        self._job, self._progress, self._profiler = job, progress, profiler
        self._report: Callable[..., None] = progress.report if report else lambda **_: None
        self._library = engine_for(job)
        self._report(engine=_describe(self._library))
        source, name = job.model.source, job.model.name or "the model"
        self._file = source if isinstance(source, str) else None
        self.model = Model(read_file(source, never_changes=True) if isinstance(source, str) else source, name)
        self.entry = self.model.entry(job.signature)
        if isinstance(self._library, LiteRt):
            self._chain: DelegateChain = AcceleratorChain(job, None, lambda: progress.cache_dir)
        else:
            self._chain = DelegateChain(job, self._library, lambda: progress.cache_dir)
        self._chain.check(self.model.subgraphs[self.entry.subgraph])
        self._sample: Sample = ()
        self._data: list[bytes] = []
        self._invoke: Callable[[], int] = _closed
        self._open = False
        try:
            self._build(job.samples[0] if job.samples else None)
        except BaseException:
            self._destroy()
            raise

    def __enter__(self) -> "LoadedModel":
        return self

    def __exit__(self, failure: Optional[type], *_: object) -> None:
        if failure is None:  # else the evidence keeps the phase that failed
            self._progress.phase("close")
        self._destroy()

    @property
    def delegates(self) -> dict[str, NativeDelegate]:
        """Without a wheel's XNNPACK, which has no address."""
        return self._chain.delegates

    def write(self, sample: Sample) -> bool:
        """Set the inputs. Returns whether that changed their shapes, which takes a new interpreter."""
        resized = False
        if sample is not self._sample:
            resized = bool(self._new_shapes(sample))
            if resized:  # VX compiles once, and would go on with the old shapes after a resize
                self._progress.phase("load")
                self._build(sample)
                self._note_load(self.placement())
            self._sample, self._data = sample, [tensor.data.read() for tensor in sample]
        self.write_data(self._data)
        return resized

    def write_data(self, inputs: Sequence[bytes]) -> None:
        """Set the inputs, whose shapes stay as they are."""
        for tensor, data in zip(self.entry.inputs, inputs):
            self.interpreter.write(tensor.index, data, self.entry.subgraph)

    def invoke(self) -> None:
        if status := self._invoke():
            self.interpreter.engine.fail(status)

    def timed_invoke(self) -> float:
        """In milliseconds."""
        start = perf_counter()
        self.invoke()
        return (perf_counter() - start) * 1000

    def first_invoke(self, sample: Optional[Sample] = None) -> float:
        """Some delegates compile here, so it has its own deadline, and an optional one can still be dropped."""
        if sample is not None:
            self.write(sample)
        while True:
            self._progress.phase("first-invoke", self._job.first_invoke_timeout_s)
            try:
                with self._blaming_delegates():
                    milliseconds = self.timed_invoke()
                break
            except Rebuild:
                sample, self._sample = self._sample, ()
                self._build(sample or None)
                if sample:
                    self.write(sample)
        self._chain.keep_caches()
        self._report(placement=(placement := self.placement()))
        self._note_load(placement)
        return milliseconds

    def placement(self) -> Placement:
        return self.interpreter.ledger.placement(self.entry.subgraph)

    def read(self) -> Outputs:
        return tuple(self.each_output())

    def each_output(self) -> Iterator[OutputTensor]:
        for name, output in zip(self.entry.output_names, self.entry.outputs):
            tensor = self.interpreter.tensor(output.index, self.entry.subgraph)
            yield OutputTensor(name, tensor.dtype, tensor.shape, tensor.read(), tensor.scale, tensor.zero_point)

    def reset_variables(self) -> None:
        if self.model.is_stateful:
            self.interpreter.engine.reset_variables()

    def _note_load(self, placement: Placement) -> None:
        """A delegate may take its nodes once and then no more, so the host is told of every placement that differs."""
        if self._own_chain and (load := Load(self._job.model.sha256, placement)) not in _LOADS:
            _LOADS.append(load)
            if len(_LOADS) > 1:
                self._progress.report(loads=tuple(_LOADS))

    def _build(self, sample: Optional[Sample]) -> None:
        while True:
            self._destroy()
            self._chain.restart(sample)
            try:
                if isinstance(self._library, LiteRt):
                    self._compile(self._library, sample)
                else:
                    self._interpret(self._library, sample)
                self._progress.phase("allocate", self._job.first_invoke_timeout_s)
                self._report(unresolved_ops=self.interpreter.ledger.unresolved_ops(self.entry.subgraph))
                with self._blaming_delegates():
                    self.interpreter.allocate(self.entry.subgraph)
            except Rebuild:
                self._report(delegates=self._chain.outcomes)
                self._progress.phase("load")
                continue
            self._invoke = self.interpreter.engine.invoker(self.entry.subgraph)
            return

    def _interpret(self, library: Optional[Library], sample: Optional[Sample]) -> None:
        executor = self.interpreter = Executor(
            self.model,
            library,
            file=self._file,
            threads=self._job.threads,
            wheel_xnnpack=self._chain.has_wheel_xnnpack,
            profiler=self._profiler,
        )
        self._open = True
        for op in self._job.custom_ops:
            executor.add_custom_op(op.name, load_kernel(op.name, local_path(op.library), op.symbol))
        self._resize(sample)  # before the delegates, so that they compile once
        for spec in tuple(self._chain.specs):
            self._begin_delegate(spec.name)
            try:
                self._chain.apply(spec, executor, self.entry.subgraph)
            except TfLiteError as error:
                if mentions_unresolved_op(str(error)):
                    self._report(unresolved_ops=executor.ledger.unresolved_ops(self.entry.subgraph))
                raise
            finally:
                self._report(delegates=self._chain.outcomes)

    def _compile(self, library: LiteRt, sample: Optional[Sample]) -> None:
        executor = self.interpreter = CompiledExecutor(self.model, self.entry, library, self._profiler)
        self._open = True
        try:
            cast(AcceleratorChain, self._chain).compile(executor, self._file, self._begin_delegate)
        finally:
            self._report(delegates=self._chain.outcomes)
        self._resize(sample)  # LiteRT offers no way to do that before its accelerators

    def _begin_delegate(self, name: str) -> None:
        """QNN, the GPU and older Neutron compile here, for up to minutes."""
        self._progress.phase(f"delegate:{name}", self._job.first_invoke_timeout_s)

    @contextmanager
    def _blaming_delegates(self) -> Iterator[None]:
        """Puts a failure down to the delegate whose kernel TFLite names."""
        try:
            yield
        except TfLiteError as error:
            try:
                self._chain.blame(self.interpreter.ledger, error)
            finally:
                self._report(delegates=self._chain.outcomes)
            raise

    def _resize(self, sample: Optional[Sample]) -> None:
        for index, shape in () if sample is None else self._new_shapes(sample):
            self.interpreter.resize(index, shape, self.entry.subgraph)

    def _new_shapes(self, sample: Sample) -> list[tuple[int, Sequence[int]]]:
        """Each input that has another shape than the sample's, with the sample's."""
        if len(sample) != len(self.entry.inputs):
            raise InvalidArgumentError(f"The model takes {len(self.entry.inputs)} inputs, not {len(sample)}.")
        shapes: list[tuple[int, Sequence[int]]] = []
        for wanted, given in zip(self.entry.inputs, sample):
            tensor = self.interpreter.tensor(wanted.index, self.entry.subgraph)
            if tensor.dtype != given.dtype:
                raise InvalidArgumentError(f"The input {tensor.name!r} takes {tensor.dtype}, not {given.dtype}.")
            if tensor.shape != tuple(given.shape):
                shapes.append((wanted.index, given.shape))
        return shapes

    def _destroy(self) -> None:
        self._invoke = _closed
        if self._open:
            self._open = False
            self.interpreter.close()
        self._chain.close()


def _closed() -> int:
    raise TfLiteError("The interpreter is closed.")


def _describe(library: Union[Library, LiteRt, None]) -> EngineInfo:
    if isinstance(library, LiteRt):
        return EngineInfo("litert", library.version, library.path)
    if library:
        newer = xnnpack.is_newer_than_its_version(library.cdll, library.release)
        return EngineInfo("c", library.version, library.path, newer)
    wheel = find_wheel()
    return EngineInfo("wheel", str(wheel.__version__), wheel.interpreter._interpreter_wrapper.__file__)
