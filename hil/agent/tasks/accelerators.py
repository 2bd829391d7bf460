"""A job's chain under the litert engine, which applies all of its accelerators in one call."""

import os
from collections.abc import Callable
from typing import Optional

from hil.agent.tasks.chain import Chain
from hil.agent.tasks.graph_cache import graph_key
from hil.model import Subgraph
from hil.protocol.evidence import DelegateOutcome
from hil.protocol.files import local_path
from hil.protocol.job import DelegateSpec
from hil.runtime import abi
from hil.runtime.litert.abi import HARDWARE
from hil.runtime.litert.chain import Accelerator, AcceleratorError
from hil.runtime.litert.executor import CompiledExecutor


class AcceleratorChain(Chain):
    def check(self, graph: Subgraph) -> None:
        self._check_exclusions(graph)

    def compile(self, executor: CompiledExecutor, file: Optional[str], announce: Callable[[str], None]) -> None:
        chain = {HARDWARE[spec.kind]: self._accelerator(spec) for spec in self.specs}
        try:
            executor.compile(chain, file, self._job.threads, announce)
        except AcceleratorError as error:
            announce(error.name)
            spec = next(each for each in self.specs if each.name == error.name)
            self._fail(spec, DelegateOutcome(spec.name, "failed" if error.loaded else "not-created", error=str(error)))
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
