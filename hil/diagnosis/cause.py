"""Why something failed. Each code has an entry in causes.md, and a line in docs/troubleshooting.md."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

Code = Literal[
    "accuracy-drop",
    "accuracy-low",
    "bad-input",
    "bad-meter",
    "bad-model",
    "board-down",
    "cache-mismatch",
    "cache-unused",
    "check-crashed",
    "class-lost",
    "compile-failed",
    "cpu-fallback",
    "crash",
    "degenerate-scale",
    "delegate-failed",
    "delegate-missing",
    "delegate-order",
    "delegate-rollback",
    "descriptor-leak",
    "dsp-unavailable",
    "dynamic-shapes",
    "flex-op",
    "float-on-integer-npu",
    "format-not-applied",
    "hang",
    "hidden-copy",
    "kernel-fault",
    "lab-fault",
    "library-missing",
    "memory-leak",
    "missing-constants",
    "models-interfere",
    "not-dma-buf",
    "nothing-delegated",
    "npu-fault",
    "op-failed",
    "op-version",
    "out-of-memory",
    "output-drift",
    "output-frozen",
    "output-mismatch",
    "output-nan",
    "output-zero",
    "permission-denied",
    "poor-scaling",
    "reference-constant",
    "reference-failed",
    "regression",
    "stale-buffer",
    "thermal-slowdown",
    "threads-ignored",
    "too-much-energy",
    "too-much-memory",
    "too-slow",
    "uninitialised-memory",
    "unknown",
    "unresolved-custom-op",
    "unsupported",
    "version-mismatch",
    "wrong-answer",
    "wrong-node",
    "wrong-target",
    "wrong-thread",
]


@dataclass(frozen=True)
class Cause:
    code: Code
    message: str
    remedy: str
    evidence: tuple[str, ...] = ()  # the log lines or figures that show it

    @property
    def see(self) -> str:
        return f"docs/troubleshooting.md#{self.code}"

    def as_json(self) -> dict[str, Any]:
        return {**asdict(self), "see": self.see}


def cause_lines(causes: Iterable[Cause]) -> list[str]:
    """Causes as people read them: what happened, what shows it, and what to do."""
    lines = []
    for cause in causes:
        lines.append(f"{cause.code}: {cause.message}")
        lines += [f"  | {line}" for line in cause.evidence]
        lines += [f"  Remedy: {cause.remedy}", f"  More: hil explain {cause.code}"]
    return lines


def explanation_of(code: str) -> tuple[str, ...]:
    """Paragraphs of plain text, with `code` in backticks. Empty for a code that this release does not have."""
    return explanations().get(code, ())


@cache
def explanations() -> dict[str, tuple[str, ...]]:
    text = files("hil.diagnosis").joinpath("causes.md").read_text(encoding="utf-8")
    _, *parts = re.split(r"^## (.+)$", text, flags=re.MULTILINE)
    return {
        code: tuple(" ".join(paragraph.split()) for paragraph in entry.strip().split("\n\n"))
        for code, entry in zip(parts[::2], parts[1::2], strict=True)
    }
