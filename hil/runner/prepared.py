"""Turns a target's settings into jobs for one board, without contacting the board."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast

from cachetools import LRUCache, cached

from hil.answers import Task, recognise
from hil.answers.decoder import load_decoder
from hil.answers.labels import read_labels
from hil.checks import Check
from hil.checks.registry import CHECKS
from hil.compiling import CompileFailed, Compiler
from hil.compiling.command import CompileCommand
from hil.config import board_file
from hil.config.document import Location
from hil.config.reading import Notes
from hil.diagnosis.cause import Cause
from hil.diagnosis.custom_ops import IN_XNNPACK
from hil.diagnosis.inspection import InspectionTarget, compiled_for_another_npu
from hil.diagnosis.quantisation import misread_scales
from hil.errors import UsageError
from hil.inputs import InputsConfig, adapt_samples, make_samples
from hil.inputs.models import model_of, open_model
from hil.lab.drivers import SampleFeed
from hil.lab.inventory import litert
from hil.lab.inventory.board import Board
from hil.lab.inventory.delegate_use import DelegateUse
from hil.lab.session import Session
from hil.model import Model, ModelError
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, Sample
from hil.protocol.job import CustomOp, DelegateSpec, Job
from hil.protocol.tasks import InferTask
from hil.runner.reference import host_reference, reference_key, stream_on_host
from hil.suite.schema import Settings

E = TypeVar("E")
# Makes an error that points to the place in the suite where a setting was written.
Locate = Callable[[Location, str], UsageError]


def _without_location(_at: Location, message: str) -> UsageError:
    return UsageError(message)


class PreparedCase:
    """The runner's implementation of `Case`, which documents most members.

    Bad settings raise a UsageError, to which `locate` adds the place in the suite. `samples` replace the case's inputs.
    """

    def __init__(
        self,
        settings: Settings,
        board: Board,
        locate: Locate = _without_location,
        samples: tuple[Sample, ...] | None = None,
    ) -> None:
        self.settings = settings
        self.board = board
        self._locate = locate
        self.given_samples = samples
        self._jobs: dict[str, Job] = {}
        self.notes = Notes()  # Collects the files that all the case's checks depend on.
        with self.notes.taking():
            self._load(settings, board)

    def _load(self, settings: Settings, board: Board) -> None:
        self.model_file, self.model = self._open("", settings.model, settings.sha256)
        self.source_file, self.source = self.model_file, self.model
        if settings.source_model:
            file, model = self._open("source_", settings.source_model, settings.source_sha256)
            if file.sha256 != self.model_file.sha256:
                self.source_file, self.source = file, model
        self.compiler: Compiler | None = None
        self.uncompiled = self.model
        if settings.compile:
            self.compiler = self._compiler(settings.compile)
            self.model_file = self.compiler.compile(self.model_file)
            self.model = model_of(self.model_file)
        with self.errors_at("signature"):
            self._entry = self.model.entry(settings.signature)
        with self.errors_at("engine"):
            self._library = board.library_for(settings.engine)
        self.delegates = self._delegates(board)
        # `chain_for` adds the delegates of companion models.
        self.delegate_names = {spec.name for spec in self.delegates}
        with self.errors_at("custom_ops"):
            self._custom_ops = tuple(CustomOp(op.name, board.file(op.library), op.symbol) for op in settings.custom_ops)

    def expectation_of(self, check: Check[E, Any]) -> E:
        return cast(E, self.settings.expect.of(check.name))

    def job(self, check: str) -> Job:
        if check not in self._jobs:
            _ = self.base_job  # Build this outside the block below, so that its errors keep their own location.
            with self.errors_at("expect", check):
                self._jobs[check] = CHECKS[check].job(self.settings.expect.of(check), self)
        return self._jobs[check]

    @cached_property
    def task(self) -> Task:
        """Recognise the task from the source model, since compiling hides ops and may drop metadata."""
        settings = self.settings
        with self.errors_at("labels"), self.notes.taking():
            labels = read_labels(settings.labels) if settings.labels else None
        with self.errors_at("decoder"), self.notes.taking():
            decoder = load_decoder(settings.decoder) if settings.decoder else None
        with self.errors_at("decoder" if decoder else "task" if settings.task else "labels"):
            return recognise(self.source, settings.signature, task=settings.task, labels=labels, decoder=decoder)

    @cached_property
    def inputs(self) -> InputsConfig:
        """The case's `inputs`, with the model's own pre-processing for what they leave out."""
        return self.task.preprocessing.fill(self.settings.inputs)

    @cached_property
    def blockers(self) -> tuple[Cause, ...]:
        """The reasons not to send the model to the board at all.

        Microcode for another NPU can hang this one. Any other fault in the file is safe to find by running it.
        """
        target = InspectionTarget(self.board.soc, self.board.profile.npu, self.delegates)
        return tuple(compiled_for_another_npu(self.model, target))

    @cached_property
    def base_job(self) -> Job:
        samples = self.source_job.samples
        if self.source is not self.model:
            with self.errors_at("model"):
                samples = adapt_samples(samples, self.source, self.model, self.settings.signature)
        return replace(
            self.source_job,
            model=self.model_file,
            samples=samples,
            # The first invoke may compile, so a lone sample runs twice to give the baseline a time.
            task=InferTask(timed_runs=1 if len(samples) == 1 else 0),
            delegates=self.delegates,
            threads=self.settings.threads,
            engine=self.settings.engine,
            library=self._library,
            env={**self.board.profile.env, **self.settings.env},
        )

    @cached_property
    def source_job(self) -> Job:
        """The source model on the board's plain kernels."""
        with self.notes.taking():
            return self._source_job(self.settings)

    def _source_job(self, settings: Settings) -> Job:
        job = Job(
            self.source_file,
            (),
            signature=settings.signature,
            custom_ops=self._custom_ops,
            library=self.board.library,
            timeout_s=settings.timeout_s,
            first_invoke_timeout_s=self._compile_timeout_s,
        )
        return replace(job, samples=self.given_samples or self._samples(job))

    @cached_property
    def needs_xnnpack(self) -> bool:
        return self._only_in_xnnpack(self.source)

    def _only_in_xnnpack(self, model: Model) -> bool:
        supplied = {op.name for op in self.settings.custom_ops if op.on_host()}
        return any(op.custom and op.name in IN_XNNPACK and op.name not in supplied for op in model.operators())

    def chain_for(self, model: Model, uses: Sequence[DelegateUse] | None) -> tuple[DelegateSpec, ...]:
        board, engine = self.board, self.settings.engine
        if uses is None:
            chain = tuple(map(_for_any_model, self.delegates))
        else:
            chain = tuple(board.delegate(**dict(use), engine=engine) for use in uses)
        self.delegate_names |= {spec.name for spec in chain}
        if engine == "litert":
            litert.check_order(chain)
        for cause in compiled_for_another_npu(model, InspectionTarget(board.soc, board.profile.npu, chain)):
            raise UsageError(f"{model.name}: {cause.message} {cause.remedy}")
        return chain

    def run(self, session: Session, job: Job) -> Evidence:
        """Run a job outside any check. A model with blockers is not sent, and gets failed evidence that says why."""
        if self.blockers:
            return Evidence("failed", error=f"not sent to the board: {self.blockers[0].message}", board=session.info)
        return session.run(job)

    def run_on_host(self, job: Job, xnnpack: bool = False, keep: bool = True) -> Evidence:
        xnnpack = xnnpack or (self.needs_xnnpack and self._only_in_xnnpack(model_of(job.model)))
        return _refusal_if_misread(job) or host_reference(self.for_host(job), xnnpack, keep)

    def stream_on_host(self, job: Job, feed: SampleFeed, xnnpack: bool = False) -> Evidence:
        return _refusal_if_misread(job) or stream_on_host(self.for_host(job), feed, xnnpack or self.needs_xnnpack)

    def host_key(self, job: Job, xnnpack: bool = False) -> str:
        return reference_key(self.for_host(job), xnnpack or self.needs_xnnpack)

    def for_host(self, job: Job) -> Job:
        """Return the job with the host's builds of the case's custom ops."""
        libraries = ((op, op.on_host()) for op in self.settings.custom_ops)
        with self.errors_at("custom_ops"):
            ops = tuple(CustomOp(op.name, board_file(library), op.symbol) for op, library in libraries if library)
        return replace(job, custom_ops=ops)

    def _samples(self, job: Job) -> tuple[Sample, ...]:
        on_host, expect = self.for_host(job), self.settings.expect
        xnnpack = expect.parity.reference == "host-xnnpack"

        def run_reference(samples: tuple[Sample, ...]) -> Evidence:
            return self.run_on_host(replace(job, samples=samples), xnnpack)

        # Inputs that make the model respond are worth a search only when outputs will be compared.
        compared = any(CHECKS[check].compares_outputs for check in expect.asked())
        inputs, search = self.inputs, run_reference if compared else None
        make = partial(make_samples, inputs, self.source, job.signature, run_reference=search)
        recipe = (job.model, job.signature, on_host.custom_ops, inputs.model_dump_json(), compared, xnnpack)
        with self.errors_at("inputs"):
            return make() if inputs.files else _generated(recipe, make)

    @property
    def _compile_timeout_s(self) -> float:
        """The deadline for compiling and for the first invoke. It defaults to `timeout_s` if the case sets that."""
        settings = self.settings
        usual = settings.timeout_s if "timeout_s" in settings.model_fields_set else Job.first_invoke_timeout_s
        return settings.first_invoke_timeout_s or usual

    def _compiler(self, command: CompileCommand) -> Compiler:
        with self.errors_at("compile"):
            if self.model.is_compiled:
                raise UsageError(
                    f"{self.model_file.name} is compiled already. Name the file that it was compiled from."
                )
            try:
                return Compiler(command.words, command.folder, self._compile_timeout_s)
            except UsageError as error:
                raise CompileFailed(str(error)) from None

    def _open(self, prefix: str, path: Path, sha256: str | None) -> tuple[Blob, Model]:
        with self.errors_at(f"{prefix}model"):
            file, model = open_model(path)
        if sha256 and sha256 != file.sha256:
            message = f"{path} has the hash {file.sha256}. Restore the pinned file, or update the hash."
            raise self._locate([f"{prefix}sha256"], message)
        return file, model

    def _delegates(self, board: Board) -> tuple[DelegateSpec, ...]:
        chain = self.settings.delegates
        if chain is None:
            chain = tuple(DelegateUse(name=name) for name in board.chain_for(self.settings.engine))
        if problem := self.settings.expect.unknown_delegate_problem([use.name for use in chain]):
            raise self._locate(["expect", "delegation"], problem)
        specs = tuple(self._delegate(board, index, use) for index, use in enumerate(chain))
        if self.settings.engine == "litert":
            with self.errors_at("delegates"):
                litert.check_order(specs)
        return specs

    def _delegate(self, board: Board, index: int, use: DelegateUse) -> DelegateSpec:
        nodes = len(self.model.subgraphs[self._entry.subgraph].operators)
        with self.errors_at("delegates", index):
            if beyond := [node for node in use.exclude_nodes if node >= nodes]:
                raise UsageError(
                    f"exclude_nodes has {beyond[0]}, but {self.model_file.name} has nodes 0 to {nodes - 1}."
                )
            return board.delegate(**dict(use), engine=self.settings.engine)

    @contextmanager
    def errors_at(self, *at: str | int) -> Iterator[None]:
        """Add the location of the setting `at` to any UsageError that the block raises."""
        try:
            yield
        except UsageError as error:
            kind = type(error) if isinstance(error, ModelError | CompileFailed) else UsageError
            raise kind(str(self._locate(at, str(error)))) from None


def _refusal_if_misread(job: Job) -> Evidence | None:
    """Refuse a model for which TFLite's kernels read out of bounds, since its outputs are no valid reference."""
    cause = next(misread_scales(model_of(job.model)), None)
    return Evidence("failed", phase="load", error=f"{cause.message} {cause.remedy}") if cause else None


def _for_any_model(spec: DelegateSpec) -> DelegateSpec:
    """Remove the options that are specific to the case's own model."""
    options = {key: value for key, value in spec.options.items() if key != "model_token"}
    return replace(spec, options=options, exclude_nodes=())


def _bytes_in(samples: tuple[Sample, ...]) -> int:
    return sum(1024 + tensor.data.size for sample in samples for tensor in sample)


@cached(LRUCache(32 << 20, _bytes_in), key=lambda recipe, _make: recipe)
def _generated(_recipe: Hashable, make: Callable[[], tuple[Sample, ...]]) -> tuple[Sample, ...]:
    """Cache generated inputs by their recipe, since every target and board of a case needs the same ones."""
    return make()
