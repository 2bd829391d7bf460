"""The trials of a search, in words and as JSON."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from hil.checks.latency.change import RUN_TO_RUN
from hil.protocol.timing import is_disturbed
from hil.text import count, milliseconds, table
from hil.tune.candidates import TuningCandidate
from hil.tune.trial import NEGLIGIBLE_MS, TuningTrial, fastest, ranked


def was_disturbed(trials: Sequence[TuningTrial]) -> bool:
    return any(is_disturbed(median(each.contentions)) for each in ranked(trials))


def as_json(trials: Sequence[TuningTrial]) -> dict[str, Any]:
    tied, order = fastest(trials), ranked(trials)

    def one(trial: TuningTrial) -> dict[str, Any]:
        time = trial.latency if trial in order else None
        return {
            "delegates": trial.candidate.delegates,
            "threads": trial.candidate.threads,
            "result": trial.result,
            "why": trial.why or None,
            "rank": order.index(trial) + 1 if time else None,
            "latency_ms": time and {"median": time.value, "low": time.low, "high": time.high},
            "first_look_ms": trial.quick_ms,
            "among_fastest": trial in tied,
        }

    return {
        "best": one(tied[0]) if tied else None,
        "trials": [one(each) for each in (*order, *(each for each in trials if each not in order))],
        "disturbed": was_disturbed(trials),
    }


def lines(trials: Sequence[TuningTrial], given: TuningCandidate, simulated: bool) -> list[str]:
    tied, order = fastest(trials), ranked(trials)
    rows = [("RANK", "MEDIAN", "95% INTERVAL", "THREADS", "DELEGATES")]
    for rank, trial in enumerate(order, 1):
        time, mark = trial.latency, "=" if trial in tied and len(tied) > 1 else ""
        interval = f"{time.low:.3g} to {time.high:.3g}" if time.high < 100 else f"{time.low:.0f} to {time.high:.0f}"
        candidate = trial.candidate
        rows.append((f"{rank}{mark}", milliseconds(time.value), interval, str(candidate.threads), candidate.text))
    text = ["", *table(rows)] if order else []
    if others := [each for each in trials if each not in order]:
        text += ["", "Not ranked:", *table(map(_unranked, others))]
    if not tied:
        return [*text, "", "No way to run it was shown to be right."]
    text.append("")
    if len(tied) > 1:
        text.append(
            f"The {len(tied)} marked = cannot be told apart by more than {RUN_TO_RUN - 1:.0%} or {NEGLIGIBLE_MS} ms. "
            "The choice leaves the least to plain kernels, and is nearest to the case."
        )
    if was_disturbed(trials):
        text.append("The machine was busy, which counts against more threads. Tune again when it is quiet.")
    best = tied[0].candidate
    text.append("The case already has this:" if best == given else "For the suite's target:")
    label = "  # timed on a SIMULATED board, which says nothing of a real one's speed" if simulated else ""
    return [*text, f"  delegates: {best.text}{label}", f"  threads: {best.threads}"]


def _unranked(trial: TuningTrial) -> tuple[str, ...]:
    time = f"~{milliseconds(trial.quick_ms)}" if trial.quick_ms is not None else ""
    what = trial.candidate.text + (f": {trial.why}" if trial.why else "")
    return "", trial.result, time, count(trial.candidate.threads, "thread"), what
