"""A CSV of file and label, with or without a header."""

import csv
import io
import os
import re
from pathlib import Path
from typing import NamedTuple

from hil.errors import UsageError
from hil.inputs.labelled.long_table import WHERE_FILES_ARE, long_table
from hil.inputs.labelled.sets import (
    SAMPLE_SUFFIXES,
    LabelledSet,
    by_class,
    locate,
    read_text,
    require_files,
    whole_number,
)

_SEPARATORS = "\t;|, "  # Of two that both fit, the later one is more likely to be part of a value.
_LONG = 10_000  # Looking for this many files takes about a second.
_LABEL_HEADER = re.compile(r"(true|gt)?(label|class|category|target|y|groundtruth|truth)s?(id|idx|index|name)?")


class _CsvRow(NamedTuple):
    line: int
    cells: tuple[str, ...]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def file_column(self) -> int | None:
        return next((at for at, cell in enumerate(self.cells) if cell.lower().endswith(SAMPLE_SUFFIXES)), None)

    @property
    def is_example(self) -> bool:
        return self.file_column is not None and sum(map(bool, self.cells)) > 1


def read_table(path: Path, images: Path | None, is_sampled: bool = False) -> LabelledSet:
    text = read_text(path)
    start = "\n".join(text.split("\n", 200)[:200])
    separator = max(_SEPARATORS, key=lambda each: _fit(_rows(path, start, each)))
    rows = _rows(path, text, separator)
    first = next((at for at, row in enumerate(rows) if row.file_column is not None), None)
    if first is None:
        why = ", since no name in it has an ending such as .jpg, .wav or .bin" * (len(rows) > 1)
        raise UsageError(
            f"{path}: it names no sample{why}. Write a file and its label on each line, as in `cat1.jpg,cat`."
        )
    folders = [images] if images else [path.parent, path.parent / "images"]
    file_column = rows[first].file_column or 0
    # Lines that name files of an unknown type are samples too, and must not be passed over as a preamble.
    named = (at for at, row in enumerate(rows[:first]) if _is_file(row.cell(file_column), folders))
    first = next(named, first)
    above, body = rows[first - 1] if first else _CsvRow(0, ()), rows[first:]
    body = [row for row in body if row.cells != above.cells]  # Files that were joined repeat their header.
    is_long = is_sampled and len(body) > _LONG
    with_files = [row for row in body if row.cell(file_column).endswith(SAMPLE_SUFFIXES) or row.file_column is not None]
    label_column = _label_column(path, above, with_files, file_column)
    if above.cell(label_column) in {row.cell(label_column) for row in body} - {""}:
        body.insert(0, above)  # It is no header, but a sample whose name is mistyped.
    found: dict[str, _CsvRow] = {}
    for row in body:
        name, label = row.cell(file_column), row.cell(label_column)
        if not (name and label):
            raise UsageError(
                f"{path}:{row.line}: the {'label' if name else 'file'} is missing. Add it, or remove the line."
            )
        file = os.path.normpath(name.replace("\\", "/")) if is_long else str(locate(name, *folders))
        earlier = found.setdefault(file, row)
        if earlier is not row and earlier.cell(label_column) != label:
            raise UsageError(f"{path}:{row.line}: {name} has another label on line {earlier.line}. Keep one of them.")
    labels = {file: row.cells[label_column] for file, row in found.items()}
    if is_long:
        return long_table(path, labels, folders)
    require_files(path, map(Path, labels), WHERE_FILES_ARE)
    return by_class(path, [(Path(file), label) for file, label in labels.items()])


def _is_file(name: str, folders: list[Path]) -> bool:
    has_an_ending = re.fullmatch(r"\S+\.(hei[cf]|jxl|jp2|dng|mp3|ogg)", name, re.IGNORECASE)
    return bool(has_an_ending) or os.path.isfile(locate(name, *folders))


def _rows(path: Path, text: str, separator: str) -> list[_CsvRow]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [_CsvRow(reader.line_num, tuple(map(str.strip, cells))) for cells in reader]
    except csv.Error as error:
        raise UsageError(f"{path}:{reader.line_num}: not a CSV ({error}). Check the quotes.") from None
    return [row for row in rows if any(row.cells) and not row.cells[0].startswith("#")]


def _fit(rows: list[_CsvRow]) -> tuple[int, int]:
    """How well a separator splits the lines: into files with a label or, failing that, into files at all."""
    return sum(row.is_example for row in rows), sum(row.file_column is not None for row in rows)


def _label_column(path: Path, header: _CsvRow, body: list[_CsvRow], file_column: int) -> int:
    width = max(len(row.cells) for row in body)
    columns = {at: [row.cell(at) for row in body] for at in range(width) if at != file_column}
    columns = {at: cells for at, cells in columns.items() if any(cells)}
    if named := [at for at in columns if _LABEL_HEADER.fullmatch(re.sub(r"[\W_]", "", header.cell(at).lower()))]:
        if beyond := next((row for row in body if any(row.cells[len(header.cells) :])), None):
            raise UsageError(f"{path}:{beyond.line}: more values than the header has. Put quotes around the label.")
        return named[0]
    if list(columns) == [1] and width > 2 and len(body) > 1 and _is_class_count(columns[1]):
        raise UsageError(
            f"{path}:{body[0].line}: the class is missing: every line has {columns[1][0]} and then an empty column. "
            f"Fill that in or, if {columns[1][0]} is the class and not the number of classes, remove the empty column."
        )
    if len(columns) == 1:
        return next(iter(columns))
    if list(columns) == [1, 2] and _is_class_count(columns[1]) and any(map(_is_number, columns[2])):
        if words := {cell for cell in set(columns[2]) if not _is_number(cell)}:
            odd = next(row for row in body if row.cell(2) in words)
            raise UsageError(f"{path}:{odd.line}: expected the file, the number of classes and the class. Correct it.")
        return 2
    if not columns:
        raise UsageError(f"{path}:{body[0].line}: the label is missing. Write it after the file, as in `cat1.jpg,cat`.")
    fullest = max(body, key=lambda row: sum(map(bool, row.cells)))
    raise UsageError(
        f"{path}:{fullest.line}: {len(columns)} columns could hold the label. Add a header that calls one `label`."
    )


def _is_class_count(cells: list[str]) -> bool:
    """MLPerf Tiny writes the number of classes between the file and its class."""
    return len({whole_number(cell) for cell in set(cells)} - {None}) == 1


def _is_number(cell: str) -> bool:
    return whole_number(cell) is not None
