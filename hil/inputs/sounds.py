"""Sound files as the input of a model that takes a waveform."""

import io
import math

import numpy as np
import soundfile
import soxr

from hil.errors import UsageError
from hil.inputs.arrays import Array, integer_range, numpy_type, quantise
from hil.inputs.config import MAX_SAMPLES
from hil.inputs.tensor_specs import TensorSpec

_SHORTEST_WAVEFORM = 64
_MOST_VALUES = 1 << 26  # This is over an hour at 16 kHz.


def sound_to_arrays(data: bytes, where: str, spec: TensorSpec, sample_rate: int) -> list[Array]:
    """A long sound fills one input after another, and its remainder is dropped. A short one is padded with silence."""
    axis = _time_axis(spec, where)
    channels = math.prod(spec.shape) // spec.shape[axis]
    sound = _decode(data, where, sample_rate, channels)
    length = len(sound) if spec.signature[axis] == -1 else spec.shape[axis]
    if len(sound) // length > MAX_SAMPLES:
        raise UsageError(f"{where}: it would fill {spec} over {MAX_SAMPLES} times. Use a shorter sound.")
    sound = _stored(np.pad(sound, ((0, max(length - len(sound), 0)), (0, 0))), spec)
    shape = (*spec.shape[:axis], length, *spec.shape[axis + 1 :])
    is_planar = math.prod(spec.shape[:axis]) > 1
    windows = (sound[start : start + length] for start in range(0, len(sound) - length + 1, length))
    return [(window.T if is_planar else window).reshape(shape) for window in windows]


def _time_axis(spec: TensorSpec, where: str) -> int:
    long = [axis for axis, size in enumerate(spec.shape) if size >= _SHORTEST_WAVEFORM]
    free = [axis for axis, size in enumerate(spec.signature) if size == -1]
    for axis in long or free[-1:]:
        if math.prod(spec.shape) <= 2 * spec.shape[axis] and numpy_type(spec.dtype).kind in "iuf":
            return axis
    raise UsageError(
        f"{where}: {spec} does not hold a waveform of one or two channels. "
        "If the model takes features such as MFCCs, compute them as in training and save them as .npy files."
    )


def _decode(data: bytes, where: str, sample_rate: int, channels: int) -> Array:
    """By time and channel, from -1 to 1."""
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            own_rate = file.samplerate
            if file.frames * max(file.channels, sample_rate / own_rate) > _MOST_VALUES:
                raise UsageError(f"{where}: the sound has over {_MOST_VALUES:,} values. Use a shorter one.")
            sound = np.nan_to_num(file.read(file.frames, "float32", always_2d=True))
    except soundfile.LibsndfileError as error:
        raise UsageError(f"{where}: not a sound that can be read ({error.error_string}) Save it as PCM WAV.") from None
    if sound.shape[1] != channels:
        sound = sound.mean(axis=1, keepdims=True).repeat(channels, axis=1)
    if own_rate != sample_rate:
        sound = soxr.resample(sound, own_rate, sample_rate)
    if not len(sound):
        raise UsageError(f"{where}: the file holds no sound. Replace or remove it.")
    return np.asarray(sound)


def _stored(sound: Array, spec: TensorSpec) -> Array:
    if numpy_type(spec.dtype).kind == "f":
        return sound
    scale, zero_point = spec.quantisation
    if not 0 < scale < 1:  # The input holds PCM: of 8 bits if it is that narrow, and otherwise of 16.
        low, high = integer_range(spec.dtype)
        scale, zero_point = 2 / min(high - low + 1, 1 << 16), (low + high + 1) // 2
    return quantise(sound, spec.dtype, scale, zero_point)
