"""Why something failed. Each code has an entry in docs/troubleshooting.md."""

from dataclasses import dataclass
from typing import Literal

Code = Literal[
    "bad-input",
    "bad-model",
    "board-down",
    "cache-mismatch",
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
    "models-interfere",
    "not-dma-buf",
    "nothing-delegated",
    "npu-fault",
    "op-version",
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
    "too-slow",
    "unknown",
    "unresolved-custom-op",
    "unsupported",
    "version-mismatch",
    "wrong-target",
]


@dataclass(frozen=True)
class Cause:
    code: Code
    message: str
    remedy: str
    evidence: tuple[str, ...] = ()  # the log lines or figures that show it
