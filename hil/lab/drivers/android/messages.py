"""Read benchmark_model's own messages, with or without the `INFO: ` that newer builds put before them."""

import re
from dataclasses import dataclass

PHASES = ("load", "delegate", "first-invoke", "invoke", "close")
_NUMBER = r"([\d.]+(?:e[+-]?\d+)?)"
_START = r"^(?:[A-Z]+: )?"
_STATISTICS = re.compile(rf"{_START}count=(\d+)(.*)$", re.M)
_APPLIED = re.compile(
    rf"{_START}(?:Explicitly applied (\w+) delegate|Though (\w+) delegate is explicitly applied)", re.M
)


@dataclass(frozen=True)
class Timings:
    startup_ms: float
    first_invoke_ms: float
    runs: int  # after the warm-up
    typical_ms: float  # their median, or the mean from builds that print none


def parse_timings(stdout: str) -> Timings | None:
    summary = re.search(r"Inference timings in us: Init: (\d+), First inference: (\d+),", stdout)
    statistics = _STATISTICS.findall(stdout)
    if not summary or len(statistics) != 2:
        return None
    runs, figures = statistics[1][0], dict(re.findall(rf"(\w+)={_NUMBER}", statistics[1][1]))
    typical_us = figures.get("median") or figures.get("avg") or figures.get("curr") or 0
    return Timings(int(summary[1]) / 1000, int(summary[2]) / 1000, int(runs), float(typical_us) / 1000)


def applied_delegates(stdout: str) -> dict[str, bool]:
    """For each provider, whether it took a node. One that could not be created is simply left out."""
    return {took or idle: bool(took) for took, idle in _APPLIED.findall(stdout)}


def failed_delegate(log: str) -> str | None:
    match = re.search(r"Failed to apply (\w+) delegate\.", log)
    return match[1] if match else None


def ignored_flags(log: str) -> list[str]:
    lines = re.findall(r"Unconsumed cmdline flags: (.*)", log)
    return [name for line in lines for name in re.findall(r"(?:^| )--(\w+)", line)]


def unresolved_ops(log: str) -> list[str]:
    """TFLite stops at the first."""
    custom = re.findall(r"Encountered unresolved custom op: (.+)\.$", log, re.M)
    return custom + [name for name in failed_kernels(log) if name.startswith("Flex")]


def errors(log: str) -> str:
    lines = re.findall(r"^(?:ERROR|FATAL): (.+)$", log, re.M) or log.strip().splitlines()[-5:]
    return "\n".join(list(dict.fromkeys(line for line in lines if line != "Benchmarking failed."))[:20])


def phase_after(stdout: str) -> str:
    """How far the tool has got. It says nothing between the start of delegation and the end of allocation."""
    if "Inference timings in us" in stdout:
        return "close"
    if re.search(r"count=\d+.*\n+.*Running benchmark", stdout):  # a warm-up that failed prints its figures too
        return "invoke"
    if "Initialized session in" in stdout:
        return "first-invoke"
    return "delegate" if "Loaded model" in stdout else "load"


def failed_kernels(log: str) -> list[str]:
    return re.findall(r"Node number \d+ \((.+?)\) failed to (?:prepare|invoke)", log)


def complaints(log: str) -> str:
    """Why a delegate could not be created, which is only ever a warning."""
    return " ".join(re.findall(rf"{_START}((?:Could not|GPU acceleration|Failed to load|NNAPI).*)$", log, re.M)[:3])
