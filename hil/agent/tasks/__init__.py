"""What a job's child does. Each task is a module with `run(job, progress)`."""

import re
from importlib import import_module
from types import ModuleType
from typing import Any, Optional, Protocol

from hil.agent.tasks.heap import fill_heap
from hil.protocol.job import Job


class ProgressReporter(Protocol):
    """The child's line to the agent. What was said before a crash or a hang is kept."""

    @property
    def cache_dir(self) -> str:
        """A folder that outlives the job, for compiled graphs."""

    def phase(self, name: str, timeout_s: Optional[float] = None) -> None:
        """Begin a phase, or renew it, with a fresh deadline: by default the job's `timeout_s`."""

    def report(self, **evidence: Any) -> None:
        """Set fields of the job's evidence."""


def execute(job: Job, progress: ProgressReporter) -> None:
    """An exception makes the job `failed`, with its text as the error."""
    if fill_heap():
        progress.report(has_filled_heap=True)
    module_for(type(job.task)).run(job, progress)


def module_for(task: type) -> ModuleType:
    """A `ZeroCopyTask` is done by the module `zero_copy`."""
    words = re.findall("[A-Z][a-z0-9]*", task.__name__.removesuffix("Task"))
    return import_module(f"{__name__}.{'_'.join(words).lower()}")
