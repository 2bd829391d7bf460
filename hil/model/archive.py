"""The zip that exporters append to a model: labels, `edgefirst.json`, Ultralytics' metadata."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Optional

from hil.model.flat import Data, ModelError

MAX_ENTRIES = 10_000
MAX_ENTRY_BYTES = 64 << 20
_MAX_READ = 4 << 20  # the zip's directory is read in one piece, and entries in smaller ones
_MAX_LITERAL_BYTES = 1 << 20  # parsing Python takes a hundred times the memory of its text
_CHUNK = 1 << 20
_STORED, _DEFLATED = 0, 8  # zipfile unpacks other methods without a bound
_ULTRALYTICS_KEYS = {"names", "task", "imgsz", "stride"}


class ArchiveReader:
    def __init__(self, content: Data, name: str = "") -> None:
        # Yocto packages zipfile apart, and a job never needs it.
        import zipfile

        self._name = name or "the model"
        with self._reading("has no readable zip archive"):
            self._zip = zipfile.ZipFile(_BoundedReader(content))
        self._entries = {entry.filename: entry for entry in self._zip.infolist()}
        if len(self._entries) > MAX_ENTRIES:
            raise ModelError(f"The archive of {self._name} has over {MAX_ENTRIES} entries. Export the model again.")

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def __repr__(self) -> str:
        return f"ModelArchive(entries={len(self)})"

    def entry_names(self) -> list[str]:
        return list(self._entries)

    def read(self, name: str) -> bytes:
        if name not in self._entries:
            listed = ", ".join(self.entry_names()[:20]) or "nothing"
            raise ModelError(f"The archive of {self._name} has no entry {name!r}. It holds: {listed}.")
        entry = self._entries[name]
        with self._reading(f"has an unreadable archive entry {name!r}"):
            if entry.file_size > MAX_ENTRY_BYTES:
                raise ValueError(f"it unpacks to {entry.file_size} bytes, over the limit of {MAX_ENTRY_BYTES}")
            if entry.compress_type not in (_STORED, _DEFLATED):
                raise ValueError("it is neither stored nor deflated")
            # zipfile stops at the stated size, so an entry that lies about it fails its checksum.
            with self._zip.open(entry) as file:
                return b"".join(iter(lambda: file.read(_CHUNK), b""))

    def read_to_string(self, name: str) -> str:
        data = self.read(name)
        with self._reading(f"has an archive entry {name!r} that is not UTF-8"):
            return data.decode("utf-8-sig")

    def edgefirst_json(self) -> str:
        return self.read_to_string("edgefirst.json")

    def labels(self) -> list[str]:
        """From `labels.txt`; failing that, from Ultralytics' metadata or another text file with "label" in its name."""
        source = "labels.txt"
        if source not in self:
            names = (self.ultralytics() or {}).get("names")
            if isinstance(names, dict):
                # The keys are class numbers: as text in JSON, where sorting puts 10 before 2.
                return [str(names[key]) for key in sorted(names, key=lambda key: (len(str(key)), str(key)))]
            if isinstance(names, list):
                return list(map(str, names))
            source = next((name for name in self._entries if "label" in name.lower() and name.endswith(".txt")), source)
        return self.lines(source)

    def lines(self, name: str) -> list[str]:
        """Those of a text entry that are not blank, whichever way they end."""
        return [line.rstrip() for line in self.read_to_string(name).splitlines() if line.strip()]

    def ultralytics(self) -> Optional[dict[str, Any]]:
        """Newer exports have `metadata.json`; older ones a first entry that holds a Python dict."""
        if "metadata.json" in self:
            text = self.read_to_string("metadata.json")
            with self._reading("has a metadata.json that is not JSON"):
                found = json.loads(text)
        else:
            found = self._first_entry_as_literal()
        return found if isinstance(found, dict) and _ULTRALYTICS_KEYS.intersection(found) else None

    def _first_entry_as_literal(self) -> object:
        import ast

        first = next(iter(self._entries.values()), None)
        if first is None or first.file_size > _MAX_LITERAL_BYTES:
            return None
        text = self.read(first.filename).decode(errors="replace").strip()
        try:
            return ast.literal_eval(text) if text.startswith("{") else None
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return None

    @contextmanager
    def _reading(self, problem: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # damage surfaces from zipfile, zlib and json as a dozen unrelated types
            raise ModelError(f"{self._name} {problem}: {error}. Export the model again.") from None


def has_archive(content: Data) -> bool:
    try:
        ArchiveReader(content=content)
    except ModelError:
        return False
    return True


class _BoundedReader(io.BytesIO):
    def read(self, size: Optional[int] = -1) -> bytes:
        if size is not None and size > _MAX_READ:
            raise ValueError(f"its directory is over the limit of {_MAX_READ} bytes")
        return super().read(size)
