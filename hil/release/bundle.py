"""Packs a failed check so that someone without this project can see it fail."""

import json
import re
import tarfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hil.atomic import replacing
from hil.checks.registry import check_named
from hil.errors import UsageError
from hil.lab.drivers.agent.bundle import sources
from hil.protocol.codec import encode
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, Outputs, blobs_in
from hil.protocol.job import Job
from hil.release import replay
from hil.release.describe import explanation, logs, placement_lines
from hil.release.entry import Run, board_title
from hil.release.job_files import JobFiles
from hil.release.kept_files import origins_of, restored
from hil.runner.result import Entry
from hil.runner.snapshots import setup
from hil.text import printable

_VERSION = 1
_HOW_TO_REPLAY = """
To replay it, copy this folder to the board and run:

    python3 replay.py

It needs Python 3.9 or newer and the board's TFLite library, and installs nothing. `--library PATH` and
`--delegate NAME=PATH` replace the recorded libraries, and `--here` stays in one process for a debugger.
It exits 1 if the failure happens again, 0 if not, 2 if the job fails in another way, and 4 for a measurement
or for a wrong node that does not show in the outputs. Where a path in job.json starts with ${HOME} or
${PROJECT}, that is read from the environment.

job.json    the job with its options, and the recorded evidence
model/      the model that ran, and the one that it was compiled from
inputs/     raw input tensors; job.json has their types and shapes
outputs/    raw output tensors: those recorded, then the reference's
libraries/  files that the harness had sent to the board
logs/       what the job, the kernel and the console said
hil/        the runtime
"""


class FailedJob(NamedTuple):
    """A job that failed, with the evidence and reference that a replay is compared with."""

    check: str
    summary: str
    job: Job
    source_model: Blob | None
    evidence: Evidence
    reference: tuple[Outputs, ...] = ()
    failed_on_placement: bool = False


def write_bundle(run: Run, entry: Entry, root: Path, path: Path) -> list[str]:
    """Write a failure's bundle. Return the models, libraries and inputs in it, so the user sees what they share."""
    result = restored(run, entry)
    if result.job is None or result.evidence is None:
        raise UsageError(f"{result.subject.name} never reached a board, so there is nothing to replay.")
    found = JobFiles(run, origins_of(run, entry), root).find(result.job, result.source_model)
    name, summary, reference = result.subject.check, result.verdict.summary, tuple(result.verdict.reference)
    if [cause.code for cause in result.verdict.causes] == ["wrong-node"]:
        # Only an inner node is wrong, so the outputs cannot tell a replay whether the fault is still there.
        reference = ()
    on_placement = check_named(name).keeps_placement
    replayed = FailedJob(name, summary, result.job, result.source_model, result.evidence, reference, on_placement)
    return pack_bundle(path, safe_name(result.subject.name), replayed, _readme(run, entry), logs(entry), found)


def pack_bundle(
    path: Path,
    top: str,
    replayed: FailedJob,
    readme: str,
    log_texts: Mapping[str, str],
    found: Mapping[str, Blob] | None = None,
) -> list[str]:
    """Write the archive, with everything under the folder `top`, and return the names of the job's files in it.

    A job that was read from a record has only the hashes of its files. `found` then gives the content for each hash.
    """
    named = _job_files(replayed.job, replayed.source_model)
    files = {name: found[blob.sha256] if found else blob for name, blob in named.items()}
    contents = {name: text.encode() for name, text in sources().items()} | _manifest(replayed, files)
    contents |= {f"logs/{title.replace(' ', '-')}.txt": printable(text).encode() for title, text in log_texts.items()}
    contents["README.txt"] = printable(f"{readme}\n{_HOW_TO_REPLAY}").encode()
    contents["replay.py"] = Path(replay.__file__).read_bytes()
    _pack(path, top, {name: Blob.of_bytes(data) for name, data in contents.items()} | files)
    return list(files)


def safe_name(name: str) -> str:
    return re.sub(r"[^\w.@-]+", "_", name, flags=re.ASCII).lstrip(".-")[-100:] or "unnamed"


def _job_files(job: Job, source_model: Blob | None) -> dict[str, Blob]:
    """Map each path in the bundle to the model, library or input that goes there."""
    named = [("model", blob) for blob in blobs_in((job.model, source_model))]
    named += [("libraries", blob) for blob in job.pushed_libraries]
    named += [("inputs", blob) for blob in blobs_in(job)]
    files: dict[str, tuple[str, Blob]] = {}
    for folder, blob in named:
        # A library keeps its own name, which a loader or a vendor may look for.
        place = (
            f"{len(files)}-{safe_name(blob.name)}.bin" if folder == "inputs" else f"{len(files)}/{safe_name(blob.name)}"
        )
        files.setdefault(blob.sha256, (f"{folder}/{place}", blob))
    return dict(files.values())


def _manifest(replayed: FailedJob, files: dict[str, Blob]) -> dict[str, bytes]:
    """Return the content of job.json and of the output tensors that it refers to, by path in the bundle."""
    contents: dict[str, bytes] = {}

    def put(data: bytes) -> str:
        name = f"outputs/{len(contents)}.bin"
        contents[name] = data
        return name

    places = {blob.sha256: name for name, blob in files.items()}
    name, summary, job, _, evidence, reference, on_placement = replayed
    manifest = encode(
        replay.ReplayManifest(_VERSION, name, summary, job, places, evidence, reference, on_placement), put
    )
    return {**contents, replay.MANIFEST: json.dumps(manifest, indent=1).encode()}


def _readme(run: Run, entry: Entry) -> str:
    result = entry.result
    facts = {"board": board_title(result.board), "SoC": result.subject.soc, "label": run.header.label}
    lines = [f"{result.subject.name}: {result.verdict.summary}", ""]
    if result.board and result.board.simulated:
        lines += ["SIMULATED: this failure came from a simulated board, not from real hardware.", ""]
    lines += [f"{name}: {value}" for name, value in (facts | setup(result.board, result.evidence)).items()]
    lines += ["", *explanation(entry)]
    if result.evidence and result.evidence.placement:
        lines += ["", *placement_lines(result.evidence.placement)]
    return "\n".join(lines)


def _pack(path: Path, top: str, files: dict[str, Blob]) -> None:
    with replacing(path) as partial, tarfile.open(partial, "w:gz", compresslevel=6) as archive:
        for name, blob in files.items():
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size, member.mtime = blob.size, int(time.time())
            with blob.open() as file:
                archive.addfile(member, file)
