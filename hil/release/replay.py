"""Replays the job in this folder: python3 replay.py [--library PATH] [--delegate NAME=PATH]...

This file is copied into each reproduction bundle, so it needs only Python 3.9 and the runtime beside it.
Exit status: 1 if the failure happened again, 0 if not, 2 for any other failure, 4 for a measurement.
"""

# ruff: noqa: B905, UP045

import argparse
import faulthandler
import json
import math
import os
import signal
import struct
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Optional

from hil.agent.child import prepare_for_children
from hil.agent.tasks import execute
from hil.model.dtypes import struct_code
from hil.protocol.codec import decode, encode
from hil.protocol.evidence import Evidence
from hil.protocol.files import Outputs, OutputTensor, blobs_in
from hil.protocol.job import Job

HERE = os.path.dirname(os.path.abspath(__file__))
MANIFEST = "job.json"
HOME, PROJECT = "${HOME}", "${PROJECT}"  # Placeholders for folders whose real paths the sender has hidden.
AGAIN, NOT_AGAIN, USAGE, UNDECIDED = 1, 0, 2, 4


@dataclass(frozen=True)
class ReplayManifest:
    version: int
    check: str
    summary: str
    job: Job
    files: dict[str, str]  # each file's path in the bundle, keyed by its SHA-256
    evidence: Evidence
    reference: tuple[Outputs, ...]  # empty unless the check failed on the outputs
    failed_on_placement: bool


class ReplayProgress:
    """Stands in for the agent: collects the evidence, prints each phase, and enforces its deadline with an alarm."""

    cache_dir = os.path.join(HERE, "replayed")

    def __init__(self, job: Job) -> None:
        self.evidence = Evidence()
        self._timeout_s = job.timeout_s

    def phase(self, name: str, timeout_s: Optional[float] = None) -> None:
        signal.alarm(math.ceil(timeout_s or self._timeout_s))
        if name != self.evidence.phase:
            print(f"-- {name}", flush=True)
            self.report(phase=name)

    def report(self, **evidence: Any) -> None:
        self.evidence = replace(self.evidence, **evidence)


def main() -> int:
    parser = argparse.ArgumentParser(description="Replays the job in this folder.")
    parser.add_argument("--library", help="the TFLite C library, in place of the recorded one")
    parser.add_argument("--delegate", action="append", default=[], metavar="NAME=PATH", help="likewise for a delegate")
    parser.add_argument("--here", action="store_true", help="run in this process and environment, as under a debugger")
    options = parser.parse_args()
    with open(os.path.join(HERE, MANIFEST), encoding="utf-8") as file:
        manifest = decode(ReplayManifest, json.loads(_filled_in(file.read())), _read)
    paths = dict(pair.partition("=")[::2] for pair in options.delegate)
    if unknown := set(paths) - {delegate.name for delegate in manifest.job.delegates}:
        parser.error(f"the job has no delegate named {', '.join(unknown)}")
    if not options.here:
        return _in_a_child(manifest)
    for blob in blobs_in(manifest.job):
        object.__setattr__(blob, "source", os.path.join(HERE, manifest.files[blob.sha256]))
    delegates = tuple(replace(one, library=paths.get(one.name, one.library)) for one in manifest.job.delegates)
    job = replace(manifest.job, delegates=delegates, library=options.library or manifest.job.library)
    return _conclude(manifest, _run(job))


def _filled_in(text: str) -> str:
    for placeholder, folder in ((HOME, os.path.expanduser("~")), (PROJECT, os.environ.get("PROJECT", os.getcwd()))):
        text = text.replace(placeholder, json.dumps(folder)[1:-1])
    return text


def _read(name: str) -> bytes:
    with open(os.path.join(HERE, name), "rb") as file:
        return file.read()


def _in_a_child(manifest: ReplayManifest) -> int:
    """Replay in a new process with the job's environment, which some libraries read only at start-up.

    A variable that is already set keeps its value.
    """
    print(f"Recorded: {manifest.check}: {manifest.summary!a}", flush=True)
    command = [sys.executable, os.path.abspath(__file__), "--here", *sys.argv[1:]]
    status = os.spawnve(os.P_WAIT, sys.executable, command, {**manifest.job.env, **os.environ})
    if status >= 0:
        return status
    print("Now: it ran past its deadline." if status == -signal.SIGALRM else f"Now: {signal.Signals(-status).name}.")
    if manifest.evidence.status == ("timeout" if status == -signal.SIGALRM else "crashed"):
        return AGAIN
    print("That is not how it failed before.")
    return USAGE


def _run(job: Job) -> Evidence:
    os.makedirs(ReplayProgress.cache_dir, exist_ok=True)
    prepare_for_children()
    faulthandler.enable()
    progress = ReplayProgress(job)
    try:
        execute(job, progress)
    except Exception as error:
        progress.report(status="failed", error=str(error) or type(error).__name__)
    signal.alarm(0)
    with open(os.path.join(ReplayProgress.cache_dir, "evidence.json"), "w", encoding="utf-8") as file:
        json.dump(encode(progress.evidence), file, indent=1)
    return progress.evidence


def _conclude(manifest: ReplayManifest, now: Evidence) -> int:
    """Print how the replay compares with the recorded failure, and return the exit status."""
    before = manifest.evidence
    if now.status != "ok":
        print(f"Now: failed in {now.phase}: {now.error}")
        if (before.status, before.phase) != (now.status, now.phase):
            print("That is not how it failed before. --library and --delegate name this board's own files.")
            return USAGE
        return AGAIN
    for delegate in now.placement.delegates if now.placement else ():
        print(f"Now: {delegate.name!a} took nodes {list(delegate.node_indices)}")
    if before.status != "ok":
        again = False
    elif manifest.failed_on_placement:
        again = now.placement == before.placement
    elif manifest.reference:
        old, new = _largest_error(before.outputs, manifest.reference), _largest_error(now.outputs, manifest.reference)
        print(f"Now: the largest error against the reference is {new:g}; it was {old:g}.")
        again = new >= old / 2
    else:
        print(f"Now: it ran. Set the log and replayed/evidence.json beside logs/ and the evidence in {MANIFEST}.")
        return UNDECIDED
    print("The failure happened again." if again else "The failure did not happen again.")
    return AGAIN if again else NOT_AGAIN


def _largest_error(samples: Sequence[Outputs], reference: Sequence[Outputs]) -> float:
    """Return the largest absolute difference between the outputs and the reference, after dequantising."""
    worst = 0.0
    for outputs, expected in zip(samples, reference):
        by_name = {tensor.name: tensor for tensor in expected}
        for tensor, at_position in zip(outputs, expected):
            for got, wanted in zip(_values(tensor), _values(by_name.get(tensor.name, at_position))):
                if repr(got) != repr(wanted):
                    worst = max(worst, math.inf if math.isnan(got - wanted) else abs(got - wanted))
    return worst


def _values(tensor: OutputTensor) -> Iterator[float]:
    for (value,) in struct.iter_unpack(struct_code(tensor.dtype), tensor.data):
        yield (value - tensor.zero_point) * tensor.scale if tensor.scale else value


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception as problem:  # uncaught, it would exit with 1, which means that the failure happened again
        print(f"Cannot replay: {problem!r}. Unpack the bundle afresh, in a writable folder.", file=sys.stderr)
        sys.exit(USAGE)
