"""Keeps the table of one board's software between commands, and the models of the probes that went wrong."""

import hashlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from hil.atomic import write_atomically
from hil.config.secrets import redact
from hil.errors import file_errors
from hil.ops.batch import ProbeBatch
from hil.ops.probe import OpProbe
from hil.ops.table import FAULTS, VERSION, OpTable, ProbeRow
from hil.places import state_dir
from hil.protocol.codec import decode, encode

_MODELS = "probes"


class TableStore:
    """The cached table of one software setup, which `key` identifies. A missing or damaged file means a new sweep."""

    def __init__(self, key: str) -> None:
        self._table = _folder() / f"{key}.json"
        self._journal = self._table.with_suffix(".unfinished")

    def load(self) -> OpTable | None:
        with suppress(OSError, ValueError):
            return decode(OpTable, json.loads(self._table.read_bytes()))
        return None

    def unfinished(self) -> Iterator[ProbeRow]:
        """The rows of a sweep that was interrupted."""
        with suppress(OSError):
            for line in self._journal.read_bytes().splitlines():
                with suppress(ValueError):  # The interruption may have cut one short.
                    yield decode(ProbeRow, json.loads(line))

    def note(self, rows: Sequence[ProbeRow]) -> None:
        with file_errors(self._journal, "written", "Set HIL_STATE_DIR to a folder that can be."):
            self._journal.parent.mkdir(parents=True, exist_ok=True)
            with self._journal.open("a") as file:
                file.write("".join(f"\n{json.dumps(encode(_masked(row)))}" for row in rows))

    def forget_unfinished(self) -> None:
        self._journal.unlink(missing_ok=True)

    def finish(self, table: OpTable) -> None:
        """A sweep of a few ops leaves the others' rows as they were."""
        earlier = self.load()
        rows = {row.name: _masked(row) for row in (*(earlier.probes if earlier else ()), *table.probes)}
        table = replace(table, only_together=tuple(map(redact, table.only_together)))
        write_atomically(self._table, json.dumps(encode(replace(table, probes=tuple(rows.values())))).encode())
        self.forget_unfinished()


def has_a_table(soc: str) -> bool:
    """Whether this SoC has a table for any software. If not, there is no need to ask a board for its software."""
    tables = (TableStore(file.stem).load() for file in _folder().glob("*.json"))
    return any(table and table.soc == soc for table in tables)


def keep_faulty(rows: Sequence[ProbeRow], probes: Sequence[OpProbe], out: Path) -> tuple[ProbeRow, ...]:
    """Writes the model and the inputs of each probe that went wrong. Gives the rows, which now name those files."""
    kept = []
    for row, probe in zip(rows, probes, strict=True):
        words = re.sub(r"\W+", "-", " ".join(row.name)).strip("-")
        name = f"{_MODELS}/{words:.80}-{hashlib.sha256(repr(row.name).encode()).hexdigest()[:6]}.tflite"
        model, inputs = out / name, (out / name).with_suffix(".npz")
        if row.result in (*FAULTS, "failed"):
            batch, arrays = ProbeBatch([probe]), io.BytesIO()
            np.savez(arrays, *batch.arrays)
            write_atomically(model, batch.file.read())
            write_atomically(inputs, arrays.getvalue())
            kept.append(replace(row, file=name))
        else:
            for earlier in (model, inputs):
                earlier.unlink(missing_ok=True)
            kept.append(row)
    return tuple(kept)


def _folder() -> Path:
    return state_dir() / f"ops.v{VERSION}"


def _masked(row: ProbeRow) -> ProbeRow:
    return replace(row, detail=redact(row.detail))
