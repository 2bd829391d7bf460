"""Applies a job's delegates one by one, and keeps what became of each."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Optional

from hil.agent.tasks.graph_cache import VxCache, graph_key, has_one_graph
from hil.model import Subgraph
from hil.protocol.evidence import DelegateOutcome
from hil.protocol.files import Sample, local_path
from hil.protocol.job import DelegateSpec, Job
from hil.runtime import abi
from hil.runtime.delegates import NativeDelegate, create_delegate, xnnpack
from hil.runtime.engines.wheel import needs_c_library
from hil.runtime.errors import FenceError, InvalidArgumentError, LibraryError, TfLiteError
from hil.runtime.executor import Executor
from hil.runtime.library import Library
from hil.runtime.litert.abi import HARDWARE
from hil.runtime.litert.chain import Accelerator, AcceleratorError
from hil.runtime.litert.executor import CompiledExecutor
from hil.runtime.order import mentions_rollback
from hil.runtime.placement import DelegateLedger

# The option that turns on a delegate's cache, for those that tell cached graphs apart by `model_token`.
_TOKEN_CACHES = {"qnn": "cache_dir", "gpu": "serialization_dir"}


class Rebuild(Exception):
    """The chain has changed, and needs a fresh interpreter."""


class DelegateChain:
    def __init__(self, job: Job, library: Optional[Library], cache_dir: Callable[[], str]) -> None:
        self._job = job
        self._library = library
        self._cache_dir = cache_dir
        self._outcomes: dict[str, DelegateOutcome] = {}
        self._caches: dict[str, VxCache] = {}
        self._may_cache = has_one_graph(job)
        self.specs = list(job.delegates)  # without those that were dropped
        self.delegates: dict[str, NativeDelegate] = {}

    @property
    def outcomes(self) -> tuple[DelegateOutcome, ...]:
        return tuple(self._outcomes[spec.name] for spec in self._job.delegates if spec.name in self._outcomes)

    @property
    def has_wheel_xnnpack(self) -> bool:
        return any(map(self._is_wheel_xnnpack, self.specs))

    def check(self, graph: Subgraph) -> None:
        """Refuse a request that cannot be met. That is no delegate's failure, so `optional` does not excuse it."""
        for spec in filter(self._is_wheel_xnnpack, self.specs):
            self._check_wheel_xnnpack(spec)
        self._check_exclusions(graph)

    def _check_exclusions(self, graph: Subgraph) -> None:
        for spec in self.specs:
            if outside := [node for node in spec.exclude_nodes if not 0 <= node < len(graph.operators)]:
                raise InvalidArgumentError(
                    f"exclude_nodes of {spec.name} has node {outside[0]}, but the nodes of this model run from 0 to "
                    f"{len(graph.operators) - 1}."
                )

    def apply(self, spec: DelegateSpec, executor: Executor, entry: int) -> None:
        try:
            path = None if spec.library is None else local_path(spec.library)
            delegate = create_delegate(spec.kind, path, self._options(spec), self._library, self._job.threads)
        except TfLiteError as error:
            # A library that lacks the delegate's functions is as good as absent.
            reason = "no-delegate" if isinstance(error, LibraryError) else error.reason
            self._fail(spec, DelegateOutcome(spec.name, "not-created", error=str(error), reason=reason))
            raise
        if isinstance(delegate, NativeDelegate):
            self.delegates[spec.name] = delegate
        ledger = executor.ledger
        had_nodes = [name for name in ledger.applied if ledger.partitions_of(name)]
        try:
            executor.apply(spec.name, delegate, spec.exclude_nodes, entry)
        except TfLiteError as error:
            lost = [name for name in had_nodes if not ledger.partitions_of(name)]
            for name in ledger.applied if lost or mentions_rollback(str(error)) else ():
                self._outcomes[name] = replace(self._outcomes[name], state="undone")
            self._fail(spec, DelegateOutcome(spec.name, "failed", error.status, str(error), error.reason))
            raise
        self._outcomes[spec.name] = DelegateOutcome(spec.name, "applied", abi.OK)
        if spec.name in self._caches and len(ledger.partitions_of(spec.name)) > 1:
            print(f"INFO: {spec.name} runs without its graph cache, which holds only one partition.", file=sys.stderr)
            self._may_cache = False
            raise Rebuild

    def blame(self, ledger: DelegateLedger, error: TfLiteError) -> None:
        """A kernel can also fail later, when it is prepared or invoked."""
        name = ledger.blame(str(error))
        for spec in self.specs:
            if spec.name == name:
                self._fail(spec, DelegateOutcome(spec.name, "failed", abi.OK, str(error)))

    def keep_caches(self) -> None:
        for cache in self._caches.values():
            cache.keep()

    def close(self) -> None:
        """After the interpreter."""
        while self.delegates:
            self.delegates.popitem()[1].close()
        while self._caches:
            self._caches.popitem()[1].discard()

    def restart(self, sample: Optional[Sample]) -> None:
        """For a new interpreter. Cached graphs go by the shapes of `sample`."""
        self._job = replace(self._job, samples=(sample,) if sample else ())
        self._outcomes = {name: each for name, each in self._outcomes.items() if each.state == "dropped"}

    def _fail(self, spec: DelegateSpec, outcome: DelegateOutcome) -> None:
        self._outcomes[spec.name] = replace(outcome, state="dropped") if spec.optional else outcome
        if spec.optional:
            self.specs.remove(spec)
            raise Rebuild

    def _is_wheel_xnnpack(self, spec: DelegateSpec) -> bool:
        return self._library is None and spec.kind == "xnnpack" and spec.library is None

    def _check_wheel_xnnpack(self, spec: DelegateSpec) -> None:
        if spec is not self.specs[-1]:
            raise needs_c_library("apply a delegate after XNNPACK")
        if spec.exclude_nodes:
            raise FenceError(str(needs_c_library("fence XNNPACK off with exclude_nodes")))
        if flags := [key for key in xnnpack.FLAGS if key in spec.options]:
            raise needs_c_library(f"set XNNPACK's option {flags[0]}")

    def _options(self, spec: DelegateSpec) -> dict[str, str]:
        options = dict(spec.options)
        so_far = self.specs[: self.specs.index(spec) + 1]
        if _TOKEN_CACHES.get(spec.kind) in options:
            options.setdefault("model_token", graph_key(self._job, so_far))
        if spec.kind == "vx" and options.get("allowed_cache_mode") in ("true", "1"):
            folder, name = os.path.split(options.pop("cache_file_path", ""))
            if not self._may_cache:
                return {**options, "allowed_cache_mode": "false"}
            prefix = os.path.splitext(name)[0] or "vx"
            cache = self._caches[spec.name] = VxCache(folder or self._cache_dir(), prefix, graph_key(self._job, so_far))
            options["cache_file_path"] = cache.path
        return options


class AcceleratorChain(DelegateChain):
    """The chain under the litert engine, which applies all of its accelerators in one call."""

    def check(self, graph: Subgraph) -> None:
        self._check_exclusions(graph)

    def compile(self, executor: CompiledExecutor, file: Optional[str], announce: Callable[[str], None]) -> None:
        chain = {HARDWARE[spec.kind]: self._accelerator(spec) for spec in self.specs}
        try:
            executor.compile(chain, file, self._job.threads, announce, self._cache_dir)
        except AcceleratorError as error:
            announce(error.name)
            spec = next(each for each in self.specs if each.name == error.name)
            outcome = DelegateOutcome(spec.name, "failed" if error.loaded else "not-created", reason=error.reason)
            self._fail(spec, replace(outcome, error=str(error)))
            raise
        self._outcomes.update({spec.name: DelegateOutcome(spec.name, "applied", abi.OK) for spec in self.specs})

    def _accelerator(self, spec: DelegateSpec) -> Accelerator:
        options = dict(spec.options)
        if spec.library:  # LiteRT takes a folder, and looks for the library by itself
            folder = os.path.dirname(local_path(spec.library))
            options.setdefault("dispatch_dir" if spec.kind == "npu" else "library_dir", folder)
        if spec.kind == "gpu" and "cache_dir" in options:
            options["model_token"] = graph_key(self._job, self.specs[: self.specs.index(spec) + 1])
        return Accelerator(spec.name, options, spec.exclude_nodes)
