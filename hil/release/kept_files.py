"""What a record keeps of a failure. CI jobs publish records, so models, libraries and users' inputs stay out."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hil import cache
from hil.atomic import write_atomically
from hil.checks import Picture
from hil.config.secrets import redact
from hil.inputs.patterns import is_generated
from hil.protocol.codec import decode, encode
from hil.protocol.files import Blob, BlobOrigin, Outputs, blobs_in
from hil.release.entry import Run
from hil.release.folders import FILES
from hil.release.pictures import pictures
from hil.runner.result import Entry, Result

CACHE_FOLDER = "failures"


def keep(result: Result, folder: Path) -> dict[str, Any]:
    """Save a failure's tensors and pictures in the run's folder. Returns their hashes, for the entry's `tensors`."""

    def put(data: bytes) -> str:
        digest = Blob.of_bytes(data).sha256
        if not (path := kept_file(folder, digest)).exists():
            write_atomically(path, data)
        return digest

    origins = {}
    for blob in blobs_in((result.job, result.source_model)):
        if is_generated(blob):
            put(blob.read())
            continue
        # The file may be rebuilt or gone by the time that somebody wants a bundle.
        cache.remember_file(CACHE_FOLDER, blob)
        if blob.origin:
            origins[blob.sha256] = replace(blob.origin, path=redact(blob.origin.path))
    outputs = result.evidence.outputs if result.evidence else ()
    return {
        "outputs": encode(outputs, put),
        "reference": [encode(sample, put) for sample in result.verdict.reference],  # It is read one sample at a time.
        "origins": put(json.dumps(encode(origins)).encode()),
        # Pictures are drawn now, because some need the model, which the machine that writes reports may lack.
        "pictures": {title: put(svg.encode()) for title, svg in pictures(result)},
    }


def restored(run: Run, entry: Entry) -> Result:
    """The result with its outputs and reference. Its blobs name the record's own files, which may not be there."""
    result = decode(Result, encode(entry.result))  # a copy, since its blobs are about to be changed in place
    for blob in blobs_in((result.job, result.source_model)):
        object.__setattr__(blob, "source", str(kept_file(run.folder, blob.sha256)))
    outputs, reference = (_part(run, entry, key, tuple[Outputs, ...]) for key in ("outputs", "reference"))
    if outputs is None or reference is None:
        return result
    evidence = result.evidence and replace(result.evidence, outputs=outputs)
    return replace(result, evidence=evidence, verdict=replace(result.verdict, reference=reference))


def pictures_of(run: Run, entry: Entry) -> list[Picture]:
    if kept := _part(run, entry, "pictures", Mapping[str, bytes]):
        return [Picture(title, svg.decode(errors="replace")) for title, svg in kept.items()]
    return pictures(restored(run, entry))


def origins_of(run: Run, entry: Entry) -> Mapping[str, BlobOrigin]:
    """By SHA-256, with the paths of the machine that ran."""
    with suppress(ValueError):
        return decode(dict[str, BlobOrigin], json.loads(_part(run, entry, "origins", bytes) or b"{}"))
    return {}


def kept_file(folder: Path, digest: str) -> Path:
    # A record may come from anywhere, and must not name a file outside its own folder.
    return folder / FILES / (digest if str(digest).isalnum() else "missing")


def _part(run: Run, entry: Entry, key: str, kind: Any) -> Any:
    """None if it was not kept, or is gone."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return decode(kind, entry.tensors[key], lambda digest: kept_file(run.folder, digest).read_bytes())
    return None
