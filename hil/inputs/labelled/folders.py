"""A folder for each class, named by its label or by its index."""

from pathlib import Path

from hil.errors import UsageError
from hil.inputs.labelled.sets import SAMPLE_SUFFIXES, LabelledSet, by_class, files_under, is_hidden
from hil.text import count

_CLUTTER = (".db", ".ini", ".txt", ".md", ".json", ".xml", ".csv", ".yaml")


def read_class_folders(folder: Path) -> LabelledSet:
    files = [file for file in files_under(folder, [""]) if file.suffix.lower() not in _CLUTTER]
    for linked in (entry for entry in folder.iterdir() if entry.is_symlink() and entry.is_dir()):
        files += [] if is_hidden(linked.name) else files_under(linked)
    samples = [file for file in files if file.suffix.lower() in SAMPLE_SUFFIXES]
    if loose := [file for file in samples if file.parent == folder]:
        raise UsageError(
            f"{loose[0]} is in no class's folder. Move it into one, or make `data` the file that holds the labels."
        )
    others = sorted(set(files) - set(samples))
    notes = [f"Left out {count(len(others), 'file')} of an unknown type, such as {others[0].name}."] if others else []
    return by_class(folder, [(file, file.relative_to(folder).parts[0]) for file in samples], notes)
