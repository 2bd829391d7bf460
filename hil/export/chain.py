"""What an application has to do to apply the delegates as hil did, whatever its language."""

import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from hil.config.secrets import redact
from hil.errors import UsageError
from hil.export.secrets import TextPart, pieces_of
from hil.model import Model, Operator
from hil.protocol.files import Blob
from hil.protocol.job import DelegateSpec, Job
from hil.runtime.delegates import xnnpack
from hil.runtime.delegates.base import number
from hil.runtime.hooks import hidden_nodes

Interface = Literal["plugin", "xnnpack", "gpu", "hexagon"]
_TEXT_FIELDS = ("serialization_dir", "model_token")
_CACHE_OPTIONS = {"qnn": "cache_dir", "gpu": "serialization_dir"}


@dataclass(frozen=True)
class ExportedDelegate:
    """One delegate of the chain, with all that the exported code needs to create it."""

    name: str
    interface: Interface
    library: str | None
    options: Mapping[str, str]
    hidden: tuple[Operator, ...]  # The nodes that `exclude_nodes` keeps from this delegate.
    optional: bool

    @property
    def fields(self) -> dict[str, str | int]:
        """The options, for a delegate that takes them as members of a struct."""
        options = {key: value for key, value in self.options.items() if key != "skel_library_dir"}
        return {key: value if key in _TEXT_FIELDS else number(key, value) for key, value in options.items()}


@dataclass(frozen=True)
class ExportedChain:
    name: str  # This is valid as the start of an identifier.
    model: Blob
    threads: int
    steps: tuple[ExportedDelegate, ...]
    env: Mapping[str, str]
    custom_ops: tuple[str, ...]
    secret_env: tuple[str, ...]  # names alone, since a masked value would overwrite the real one

    def uses(self, interface: Interface) -> bool:
        return any(step.interface == interface for step in self.steps)

    @property
    def secret_texts(self) -> dict[str, tuple[TextPart, ...]]:
        """The paths and options that hold a secret, each with the pieces from which the application joins it."""
        return {
            text: pieces_of(text, identifier(f"{step.name}_{key}").upper())
            for step in self.steps
            for key, text in {"path": step.library or "", **step.options}.items()
            if redact(text) != text
        }

    @property
    def attempts(self) -> list[tuple[int, ...]]:
        """The positions of the delegates to leave out in each attempt, the fewest first."""
        optional = [position for position, step in enumerate(self.steps) if step.optional]
        return [dropped for count in range(len(optional) + 1) for dropped in combinations(optional, count)]

    @property
    def has_fence(self) -> bool:
        return any(step.hidden for step in self.steps)

    @property
    def has_cache(self) -> bool:
        return any({"cache_file_path", "model_token"} & step.options.keys() for step in self.steps)

    @property
    def ends_in_default_xnnpack(self) -> bool:
        """Whether the last step is just what a Python wheel does by itself."""
        last = self.steps[-1]
        return last.interface == "xnnpack" and not last.hidden and last.options == {"num_threads": str(self.threads)}

    @property
    def explicit_steps(self) -> tuple[ExportedDelegate, ...]:
        return self.steps[:-1] if self.ends_in_default_xnnpack else self.steps

    @property
    def suits_a_wheel(self) -> bool:
        return all(step.interface == "plugin" and not step.hidden for step in self.explicit_steps)


def exported_chain(name: str, job: Job, model: Model, custom_ops: Sequence[str] = ()) -> ExportedChain:
    if job.engine != "tflite":
        raise UsageError(f"{name} uses the litert engine, and hil export writes code for TFLite's interpreter alone.")
    if not job.delegates:
        raise UsageError(f"{name} has no delegate, so there is no chain to export.")
    if model.entry(job.signature).subgraph and any(spec.exclude_nodes for spec in job.delegates):
        raise UsageError(f"the exported fence works on the main graph alone, and {name} runs another signature.")
    env = dict(job.env)
    for spec in job.delegates:
        if spec.kind == "qnn" and (skels := spec.options.get("skel_library_dir")):
            env["ADSP_LIBRARY_PATH"] = ";".join(dict.fromkeys(filter(None, [skels, env.get("ADSP_LIBRARY_PATH")])))
    steps = tuple(_step(spec, job, model) for spec in job.delegates)
    secret_env = tuple(key for key, value in env.items() if redact(value) != value)
    env = {key: value for key, value in env.items() if key not in secret_env}
    return ExportedChain(identifier(name), job.model, job.threads, steps, env, tuple(custom_ops), secret_env)


def _step(spec: DelegateSpec, job: Job, model: Model) -> ExportedDelegate:
    graph, options, interface = model.subgraphs[0], dict(spec.options), _interface(spec)
    if interface == "xnnpack":
        options["num_threads"] = str(xnnpack.thread_count(options, job.threads))
    if _CACHE_OPTIONS.get(spec.kind) in options:
        options.setdefault("model_token", job.model.sha256[:16])
    if spec.kind == "vx" and options.get("allowed_cache_mode") in ("true", "1"):
        # VX caches nothing without a path, and runs whatever graph it finds at one, even another model's.
        folder, name = posixpath.split(options.get("cache_file_path", ""))
        prefix = posixpath.splitext(name)[0] or "vx"
        options["cache_file_path"] = posixpath.join(folder, f"{prefix}-{job.model.sha256[:16]}.nb")
    hidden = sorted(hidden_nodes(graph, spec.exclude_nodes))
    # A library that hil pushes has no path on the board, so the loader has to find it by its name.
    library = spec.library.name if isinstance(spec.library, Blob) else spec.library
    fenced_off = tuple(graph.operators[node] for node in hidden)
    return ExportedDelegate(identifier(spec.name), interface, library, options, fenced_off, spec.optional)


def _interface(spec: DelegateSpec) -> Interface:
    if spec.kind == "nnapi":
        raise UsageError("hil export cannot write nnapi, which TFLite's C API sets up through the interpreter.")
    if spec.kind == "gpu":
        return "gpu"
    if spec.kind == "hexagon":
        return "hexagon"
    return "plugin" if spec.library else "xnnpack"


def c_string(text: str) -> str:
    """Safe in a `//` comment too. An octal escape, unlike a hexadecimal one, cannot swallow the next character."""
    plain = re.compile(r"[ -~]")
    characters = (chr(byte) for byte in os.fsencode(redact(text)))
    return '"' + "".join(c if plain.match(c) and c not in '"\\?' else f"\\{ord(c):03o}" for c in characters) + '"'


def identifier(text: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")
