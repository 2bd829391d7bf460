"""Finds a failure's models, libraries and inputs on this machine, by the hashes in its record."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from hil.errors import UsageError
from hil.inputs.models import model_of
from hil.inputs.origins import read_again
from hil.places import cache_dir
from hil.protocol.files import Blob, BlobOrigin, blobs_in
from hil.protocol.job import Job
from hil.release.entry import Run
from hil.release.kept_files import CACHE_FOLDER, kept_file
from hil.text import count

_MOST_NAMED = 10


class JobFiles:
    def __init__(self, run: Run, origins: Mapping[str, BlobOrigin], root: Path) -> None:
        self._run, self._origins, self._root = run, origins, root
        self._cache = cache_dir() / CACHE_FOLDER

    def find(self, job: Job, source_model: Blob | None) -> dict[str, Blob]:
        """Return every file of the job, keyed by SHA-256. Raises UsageError if one cannot be found or made again."""
        wanted = {blob.sha256: blob for blob in blobs_in((job, source_model))}
        found = {digest: copy for digest, blob in wanted.items() if (copy := self._copy_of(blob))}
        others = (blob for blob in blobs_in((job.task, job.companions)) if blob.name.endswith(".tflite"))
        models = [found[blob.sha256] for blob in (source_model, job.model, *others) if blob and blob.sha256 in found]
        by_origin = defaultdict(set)
        for digest in wanted.keys() - found.keys():
            by_origin[self._origins.get(digest)].add(digest)
        for origin, digests in by_origin.items():
            if origin and origin.settings:
                found |= self._rebuilt_inputs(origin, digests, models, job.signature)
        if missing := [blob for digest, blob in wanted.items() if digest not in found]:
            raise UsageError(self._missing_message(missing))
        return found

    def _copy_of(self, blob: Blob) -> Blob | None:
        for path in self._places(blob):
            with suppress(OSError, ValueError):
                if path.is_file() and path.stat().st_size == blob.size and Blob.of_file(path).sha256 == blob.sha256:
                    return replace(blob, source=str(path))
        return None

    def _places(self, blob: Blob) -> Iterator[Path]:
        kept = kept_file(self._run.folder, blob.sha256)
        yield from (kept, self._cache / kept.name)
        if (origin := self._origins.get(blob.sha256)) and not origin.settings:
            yield from self._candidates(origin)

    def _rebuilt_inputs(
        self, origin: BlobOrigin, digests: set[str], models: Sequence[Blob], signature: str | None
    ) -> dict[str, Blob]:
        """Rebuild input tensors from the file that they were read from, and return those with the wanted hashes."""
        made: dict[str, Blob] = {}
        for file in filter(os.path.isfile, self._candidates(origin)):
            tensors = read_again(file, origin.settings, list(map(model_of, dict.fromkeys(models))), signature)
            made |= {each.sha256: each for each in tensors if each.sha256 in digests}
            if len(made) == len(digests):
                break
        return made

    def _candidates(self, origin: BlobOrigin) -> Iterator[Path]:
        yield from self._expected(origin)
        yield from self._by_name.get(os.path.basename(origin.path), ())

    def _expected(self, origin: BlobOrigin) -> list[Path]:
        """Return the file's usual places: its relative path in this checkout, and its path on the machine that ran."""
        here = os.path.abspath(self._root / os.path.relpath(origin.path or ".", self._run.header.root or "."))
        return list(map(Path, dict.fromkeys((here, origin.path))))

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for folder, folders, names in os.walk(self._root):
            folders[:] = [name for name in folders if not name.startswith(".")]
            for name in names:
                files[name].append(Path(folder, name))
        return files

    def _missing_message(self, missing: Sequence[Blob]) -> str:
        lines = [f"cannot find {count(len(missing), 'file')} of the job that failed:"]
        for blob in missing[:_MOST_NAMED]:
            lines.append(f"  {blob.name or 'an input'}, SHA-256 {blob.sha256}")
            if origin := self._origins.get(blob.sha256):
                lines += [f"    {path} {_why_not(path, origin)}" for path in self._expected(origin)]
        lines += [f"  and {len(missing) - _MOST_NAMED} more"] if len(missing) > _MOST_NAMED else []
        lines.append(
            f"No good copy is in {self._run.folder}, in {self._cache}, or under the same name in {self._root}. "
            "Put the files that were tested into the checkout, bundle on the machine that ran, or run the test here."
        )
        return "\n".join(lines)


def _why_not(path: Path, origin: BlobOrigin) -> str:
    if not os.path.isfile(path):
        return "is not there"
    return "does not give this input, or its model is missing" if origin.settings else "has other content"
