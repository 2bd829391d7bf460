"""Sorts the files that `hil init` is given: models, real inputs, and which model was compiled from which."""

import os
import re
from collections.abc import Mapping, Sequence
from glob import glob as glob_files
from pathlib import Path

from hil.errors import UsageError
from hil.inputs import InputsConfig, adapt_samples, make_samples
from hil.inputs.images import geometry
from hil.inputs.labelled.sets import PICTURE_SUFFIXES
from hil.inputs.tensor_specs import input_specs
from hil.model import Model

_PRECISIONS = {"int8", "uint8", "int16", "float", "float16", "float32", "fp16", "fp32", "quant", "full", "integer"}
_LEAST_SIDE = 8
_MOST_GREY_ASPECT = 2  # One channel in a longer shape is a spectrogram.


def is_model_or_folder(path: Path) -> bool:
    return path.suffix.lower() == ".tflite" or (path.is_dir() and bool(_models_under(path)))


def model_files(paths: Sequence[Path]) -> list[Path]:
    """Return the .tflite files that these files, folders and globs name, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        named = [path] if path.exists() else _matches(path) or [path]
        files = [file for each in named for file in (_models_under(each) if each.is_dir() else [each])]
        if not files:
            raise UsageError(f"{path} has no .tflite file. Name a model, or a folder of models.")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def input_globs(paths: Sequence[Path]) -> list[Path]:
    """Turn each folder of pictures into globs for its pictures, so that other files in it are ignored."""
    globs = []
    for path in (Path(os.path.expanduser(each)) for each in paths):
        suffixes = sorted({file.suffix for file in path.glob("*") if _is_picture(file)}) if path.is_dir() else []
        globs += [path / f"*{suffix}" for suffix in suffixes] or [path]
    return globs


def inputs_for(model: Model, globs: Sequence[Path]) -> list[Path]:
    """Return the globs of pictures if the model takes pictures, and otherwise the remaining globs."""
    pictures = [glob for glob in globs if any(map(_is_picture, (glob, *_matches(glob))))]
    return pictures if pictures and _takes_pictures(model) else [glob for glob in globs if glob not in pictures]


def check_takes_inputs_of(source: Model, compiled: Model) -> None:
    """Refuses a file that does not take the source's inputs, since it was compiled from some other model."""
    adapt_samples(make_samples(InputsConfig(random=1), source), source, compiled)


def source_of(file: Path, compiled: Model, sources: Mapping[Path, Model]) -> Path | None:
    """Find the model that a file was compiled from: it has the same inputs and outputs, and the most similar name."""
    ranks = {path: _likeness(file, compiled, path, model) for path, model in sources.items() if _fit(model, compiled)}
    best = [path for path, rank in ranks.items() if rank[0] and rank == max(ranks.values())]
    return best[0] if len(best) == 1 else None


def _likeness(file: Path, compiled: Model, path: Path, source: Model) -> tuple[int, bool, bool, bool]:
    """Rank a possible source. The compiled file's name must have all its words, apart from those such as `int8`."""
    own, other = (set(re.findall(r"[^\W_]+", each.stem.lower())) for each in (file, path))
    shared = len(own & other) if (other - _PRECISIONS or other) <= own else 0
    types = [[spec.dtype for spec in input_specs(model, None)] for model in (source, compiled)]
    return shared, file.parent == path.parent, types[0] == types[1], file.stem.startswith(path.stem)


def _fit(source: Model, compiled: Model) -> bool:
    try:
        check_takes_inputs_of(source, compiled)
    except UsageError:
        return False
    return _output_shapes(source) == _output_shapes(compiled)


def _output_shapes(model: Model) -> list[tuple[int, ...]]:
    graph = model.subgraphs[0]
    return sorted(tuple(graph.tensors[index].shape) for index in graph.outputs)


def _takes_pictures(model: Model) -> bool:
    found = (geometry(spec.shape) for spec in input_specs(model, None) if len(spec.shape) > 2)
    sizes = ((sorted((each.height, each.width)), each.channels) for each in found if each)
    return any(
        short >= _LEAST_SIDE and (channels > 1 or long <= short * _MOST_GREY_ASPECT)
        for (short, long), channels in sizes
    )


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def _matches(pattern: Path) -> list[Path]:
    return [Path(name) for name in sorted(glob_files(str(pattern), recursive=True))]


def _models_under(folder: Path) -> list[Path]:
    files = (file for file in folder.rglob("*") if file.suffix.lower() == ".tflite" and file.is_file())
    # Hidden folders hold virtual environments and caches, and macOS leaves a `._` file beside each model.
    return sorted(file for file in files if not any(part.startswith(".") for part in file.relative_to(folder).parts))
