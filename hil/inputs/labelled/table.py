"""A CSV of file and label, with or without a header."""

import csv
import io
import os
import re
from collections.abc import Iterable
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
    """`is_sampled` says that only some lines will be used, so the files of a long table need not all be looked up."""
    text = read_text(path)
    rows = _rows(path, text, _separator(path, text))
    folders = [images] if images else [path.parent, path.parent / "images"]
    first, file_column = _first_sample(path, rows, folders)
    header = rows[first - 1] if first else _CsvRow(0, ())
    body = [row for row in rows[first:] if row.cells != header.cells]  # Files that were joined repeat their header.
    is_long = is_sampled and len(body) > _LONG
    label_column = _label_column(path, header, body, file_column)
    if header.cell(label_column) in {row.cell(label_column) for row in body} - {""}:
        body.insert(0, header)  # It has a real label, so it is a sample whose file name is mistyped.
    labels = _labels_by_file(path, body, file_column, label_column, None if is_long else folders)
    if is_long:
        return long_table(path, labels, folders)
    require_files(path, map(Path, labels), WHERE_FILES_ARE)
    return by_class(path, [(Path(file), label) for file, label in labels.items()])


def _separator(path: Path, text: str) -> str:
    start = "\n".join(text.split("\n", 200)[:200])
    return max(_SEPARATORS, key=lambda each: _separator_score(_rows(path, start, each)))


def _first_sample(path: Path, rows: list[_CsvRow], folders: list[Path]) -> tuple[int, int]:
    """Return the index of the first row that names a sample, and the column of the file names."""
    first = next((at for at, row in enumerate(rows) if row.file_column is not None), None)
    if first is None:
        why = ", since no name in it has an ending such as .jpg, .wav or .bin" if len(rows) > 1 else ""
        raise UsageError(
            f"{path}: it names no sample{why}. Write a file and its label on each line, as in `cat1.jpg,cat`."
        )
    file_column = rows[first].file_column or 0
    # Lines that name files of an unknown type are samples too, and must not be passed over as a preamble.
    earlier = (at for at, row in enumerate(rows[:first]) if _is_file(row.cell(file_column), folders))
    return next(earlier, first), file_column


def _labels_by_file(
    path: Path, body: list[_CsvRow], file_column: int, label_column: int, folders: list[Path] | None
) -> dict[str, str]:
    """Each file is looked up in `folders`. If that is None, its name is only normalised."""
    found: dict[str, _CsvRow] = {}
    for row in body:
        name, label = row.cell(file_column), row.cell(label_column)
        if not (name and label):
            raise UsageError(
                f"{path}:{row.line}: the {'label' if name else 'file'} is missing. Add it, or remove the line."
            )
        file = str(locate(name, *folders)) if folders else os.path.normpath(name.replace("\\", "/"))
        earlier = found.setdefault(file, row)
        if earlier is not row and earlier.cell(label_column) != label:
            raise UsageError(f"{path}:{row.line}: {name} has another label on line {earlier.line}. Keep one of them.")
    return {file: row.cells[label_column] for file, row in found.items()}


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


def _separator_score(rows: list[_CsvRow]) -> tuple[int, int]:
    """Count the rows that have a file and a label, and then, to settle a tie, those that have a file."""
    return sum(row.is_example for row in rows), sum(row.file_column is not None for row in rows)


def _label_column(path: Path, header: _CsvRow, rows: list[_CsvRow], file_column: int) -> int:
    """Find the label by the header, or as the only other column, or by MLPerf Tiny's layout."""
    body = [row for row in rows if row.cell(file_column).endswith(SAMPLE_SUFFIXES) or row.file_column is not None]
    columns = _filled_columns(body, file_column)
    if (column := _column_by_header(path, header, body, columns)) is not None:
        return column
    if (column := _mlperf_class_column(path, body, columns)) is not None:
        return column
    if len(columns) == 1:
        return next(iter(columns))
    if not columns:
        raise UsageError(f"{path}:{body[0].line}: the label is missing. Write it after the file, as in `cat1.jpg,cat`.")
    fullest = max(body, key=lambda row: sum(map(bool, row.cells)))
    raise UsageError(
        f"{path}:{fullest.line}: {len(columns)} columns could hold the label. Add a header that calls one `label`."
    )


def _filled_columns(body: list[_CsvRow], file_column: int) -> dict[int, list[str]]:
    """Return the cells of each column that is not empty, apart from that of the file names."""
    columns = {at: [row.cell(at) for row in body] for at in range(_width(body)) if at != file_column}
    return {at: cells for at, cells in columns.items() if any(cells)}


def _width(body: list[_CsvRow]) -> int:
    return max(len(row.cells) for row in body)


def _column_by_header(path: Path, header: _CsvRow, body: list[_CsvRow], columns: Iterable[int]) -> int | None:
    for column in columns:
        if _LABEL_HEADER.fullmatch(re.sub(r"[\W_]", "", header.cell(column).lower())):
            if too_wide := next((row for row in body if any(row.cells[len(header.cells) :])), None):
                raise UsageError(
                    f"{path}:{too_wide.line}: more values than the header has. Put quotes around the label."
                )
            return column
    return None


def _mlperf_class_column(path: Path, body: list[_CsvRow], columns: dict[int, list[str]]) -> int | None:
    """MLPerf Tiny writes the file, the number of classes and the class. Return None for any other layout."""
    if list(columns) == [1] and _width(body) > 2 and len(body) > 1 and _is_class_count(columns[1]):
        raise UsageError(
            f"{path}:{body[0].line}: the class is missing: every line has {columns[1][0]} and then an empty column. "
            f"Fill that in or, if {columns[1][0]} is the class and not the number of classes, remove the empty column."
        )
    if list(columns) != [1, 2] or not _is_class_count(columns[1]) or not any(map(_is_number, columns[2])):
        return None
    if words := {cell for cell in set(columns[2]) if not _is_number(cell)}:
        odd = next(row for row in body if row.cell(2) in words)
        raise UsageError(f"{path}:{odd.line}: expected the file, the number of classes and the class. Correct it.")
    return 2


def _is_class_count(cells: list[str]) -> bool:
    """Whether the column has the same number on every line, as a count of classes would."""
    return len({whole_number(cell) for cell in set(cells)} - {None}) == 1


def _is_number(cell: str) -> bool:
    return whole_number(cell) is not None
