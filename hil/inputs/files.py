"""Samples from files: images, clips, sounds, .npy, .npz and raw buffers."""

import io
import json
import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from hil.config.hashes import matching_files
from hil.config.reading import note
from hil.config.secrets import redact
from hil.errors import UsageError, file_errors
from hil.inputs.arrays import Array, from_buffer, to_input
from hil.inputs.config import EVERY_INPUT, MAX_SAMPLES, InputsConfig
from hil.inputs.overflow import InputSpool
from hil.inputs.tensor_specs import TensorSpec, by_position, find_spec, fit_shape, fit_type
from hil.model import dtypes
from hil.protocol.files import BlobOrigin, InputTensor
from hil.text import count

MAX_BYTES = 1 << 30
_RAW_SUFFIXES = (".bin", ".raw", ".dat")
_SOUND_SUFFIXES = (".wav", ".wave", ".flac")
_VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".ogv", ".wmv", ".flv", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".y4m"),
)
_ANNOTATIONS = (".txt", ".json", ".xml", ".csv", ".md", ".yaml", ".yml")  # data sets keep these beside their images
_DAMAGED = (ValueError, EOFError, MemoryError, SyntaxError, TokenError, RuntimeError, zipfile.BadZipFile, zlib.error)

_Numbered = tuple[int | None, Array]  # The only sample of a file has no number.


def find_files(pattern: Path) -> list[Path]:
    """In natural order, so that frame2 comes before frame10."""
    note(pattern)
    files = matching_files(pattern)
    files = [path for path in files if path.suffix.lower() not in _ANNOTATIONS] or files
    if not files:
        raise UsageError(f"{pattern}: no file matches. Paths are relative to the suite file, and case matters.")
    if len(files) > MAX_SAMPLES:
        raise UsageError(f"{pattern}: {len(files)} files match, and the limit is {MAX_SAMPLES}. Narrow the pattern.")
    return sorted(files, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(24), str(path)), path))


def read_inputs(config: InputsConfig, specs: Sequence[TensorSpec]) -> list[dict[int, InputTensor]]:
    """For each sample, the inputs that files give, by position."""
    named = by_position(
        {key: globs for key, globs in config.files.items() if key != EVERY_INPUT}, specs, "inputs.files"
    )
    sources = [([specs[position]], globs) for position, globs in named.items()]
    if EVERY_INPUT in config.files:
        sources.append(([spec for spec in specs if spec.position not in named], config.files[EVERY_INPUT]))
    columns: dict[int, list[InputTensor]] = {}
    overflow = InputSpool()
    for targets, globs in sources:
        for path in (path for pattern in globs for path in find_files(pattern)):
            for spec, tensor in read_file(path, targets, config):
                column = columns.setdefault(spec.position, [])
                column.append(overflow.keep(tensor))
                if len(column) > MAX_SAMPLES or overflow.size > MAX_BYTES:
                    raise UsageError(
                        f"{path}: over {MAX_SAMPLES} samples or {MAX_BYTES >> 20} MiB. "
                        "Use fewer inputs. `every` thins a clip."
                    )
    longest = max(map(len, columns.values()))
    if any(len(column) not in (1, longest) for column in columns.values()):
        found = ", ".join(f"{len(column)} for {specs[position]}" for position, column in columns.items())
        raise UsageError(f"inputs.files: the samples do not pair up: {found}. Give each input as many, or just one.")
    return [{at: column[number % len(column)] for at, column in columns.items()} for number in range(longest)]


def read_file(
    path: Path, specs: Sequence[TensorSpec], config: InputsConfig
) -> Iterator[tuple[TensorSpec, InputTensor]]:
    # Pictures are titled with this name, and cannot be masked once they are drawn.
    name, origin = redact(path.name), origin_of(path, specs, config)
    for spec, arrays in _arrays_in(path, specs, config):
        for number, array in arrays:
            yield spec, to_input(array, spec.dtype, name if number is None else f"{name}[{number}]", origin)


def origin_of(path: Path, specs: Sequence[TensorSpec], config: InputsConfig) -> BlobOrigin:
    """All that `read_file` was given. Its `shapes` name the inputs that the file fills."""
    settings = config.model_dump(exclude={"files", "random", "range"}, exclude_defaults=True)
    settings["shapes"] = {spec.position: spec.shape for spec in specs}
    return BlobOrigin(os.path.abspath(path), json.dumps(settings))


def _arrays_in(
    path: Path, specs: Sequence[TensorSpec], config: InputsConfig
) -> Iterator[tuple[TensorSpec, Iterable[_Numbered]]]:
    if holds_pictures(path):
        spec = _only(path, specs)
        yield spec, _pictures(path, spec, config)
    elif holds_arrays(path):
        for spec, stack in read_arrays(path, specs):
            arrays = _numbered(unstack(stack, spec))
            yield spec, ((at, fit_type(fit_shape(each, spec, str(path)), spec, str(path))) for at, each in arrays)
    else:
        from hil.inputs.sounds import sound_to_arrays  # Its libraries are slow to import.

        spec = _only(path, specs)
        yield spec, _numbered(sound_to_arrays(file_content(path), str(path), spec, config.sample_rate))


def _numbered(arrays: Sequence[Array]) -> Iterable[_Numbered]:
    return enumerate(arrays) if len(arrays) > 1 else [(None, array) for array in arrays]


def _pictures(path: Path, spec: TensorSpec, config: InputsConfig) -> Iterator[_Numbered]:
    from hil.inputs.clips import image_frames, video_frames  # Pillow is slow to import.
    from hil.inputs.images import fit_picture, wanted_by

    if path.suffix.lower() in _VIDEO_SUFFIXES:
        file_content(path, first=64)  # A video may be large, so it is checked here and read as it is decoded.
        frames = video_frames(path, wanted_by(spec, config, str(path)).mode, config.every)
    else:
        frames = image_frames(file_content(path), str(path), wanted_by(spec, config, str(path)).mode, config.every)
    for number, frame in frames:
        yield number, fit_picture(frame, str(path), spec, config).values


def holds_pictures(path: Path) -> bool:
    return not holds_arrays(path) and path.suffix.lower() not in _SOUND_SUFFIXES


def holds_arrays(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz", *_RAW_SUFFIXES)


def read_arrays(path: Path, specs: Sequence[TensorSpec]) -> list[tuple[TensorSpec, Array]]:
    """One array for each tensor. It may be a stack of several samples."""
    data = file_content(path)
    if path.suffix.lower() in _RAW_SUFFIXES and not data.startswith(b"\x93NUMPY"):
        spec = _only(path, specs)
        return [(spec, _raw(data, path, spec))]
    arrays = _numpy_arrays(data, path)
    if len(arrays) == 1:
        return [(_only(path, specs), array) for array in arrays.values()]
    # numpy.savez calls unnamed arrays arr_0, arr_1...
    arrays = {re.sub(r"^arr_(?=\d+$)", "", key): array for key, array in arrays.items()}
    known = {key: array for key, array in arrays.items() if find_spec(key, specs)}
    # Other arrays, such as labels, are only worth a word when one that is needed is missing.
    named = by_position(known if len(known) >= len(specs) else arrays, specs, str(path))
    if missing := [str(spec) for spec in specs if spec.position not in named]:
        raise UsageError(f"{path}: it has no array for {', '.join(missing)}. Save one under that name.")
    return [(spec, named[spec.position]) for spec in specs]


def unstack(array: Array, spec: TensorSpec) -> list[Array]:
    """Splits samples that are stacked along a new first axis, or along a batch axis of 1."""
    if array.ndim == 0 or len(array) < 2 or array.shape == spec.shape:
        return [array]
    row = array.shape[1:]
    squeezed = [size for size in row if size != 1] == [size for size in spec.shape if size != 1]
    stacked = squeezed or spec.allows(row) or (spec.shape[:1] == (1,) and len(row) > 0 and spec.allows((1, *row)))
    return [array[number, ...] for number in range(len(array))] if stacked else [array]


def _only(path: Path, specs: Sequence[TensorSpec]) -> TensorSpec:
    if len(specs) != 1:
        raise UsageError(
            f"{path}: it holds one tensor, and the model needs {len(specs)}: {', '.join(map(str, specs))}. "
            "Use a .npz file with an array for each, or for inputs write `files: {NAME: GLOB}`."
        )
    return specs[0]


def file_content(path: Path, first: int | None = None) -> bytes:
    with file_errors(path, remedy="Check its permissions."):
        if first is None and path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path}: larger than {MAX_BYTES >> 20} MiB. Use a smaller file.")
        with path.open("rb") as file:
            data = file.read(first)
    if data.startswith(b"version https://git-lfs"):
        raise UsageError(f"{path}: a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    if not data:
        raise UsageError(f"{path}: the file is empty. Replace or remove it.")
    return data


def _numpy_arrays(data: bytes, path: Path) -> dict[str, Array]:
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        if sum(member.file_size for member in loaded.zip.infolist()) > MAX_BYTES:
            raise UsageError(f"{path}: it unpacks to over {MAX_BYTES >> 20} MiB. Use a smaller file.")
        return {key: np.asarray(loaded[key]) for key in loaded.files}
    except _DAMAGED:
        raise UsageError(
            f"{path}: damaged, or holds pickled objects. Write plain arrays with numpy.save or numpy.savez."
        ) from None


def _raw(data: bytes, path: Path, spec: TensorSpec) -> Array:
    size = dtypes.byte_size(spec.dtype, spec.shape)
    if not size:
        raise UsageError(f"{path}: a raw file cannot fill {spec}. Use a .npy file.")
    if len(data) != size:
        raise UsageError(
            f"{path}: {count(len(data), 'byte')}, but {spec} takes {size} for {count(math.prod(spec.shape), 'value')}. "
            "Write the tensor's own type with no header, or use a .npy file."
        )
    return from_buffer(data, spec.dtype, spec.shape)
