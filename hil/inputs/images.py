"""Image files as input tensors, and input tensors as pictures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from hil.errors import UsageError
from hil.inputs.arrays import Array, integer_range, numpy_type, quantise, real_values, to_array
from hil.inputs.config import InputsConfig
from hil.inputs.decoding import converted, image_errors, open_image
from hil.inputs.tensor_specs import TensorSpec
from hil.protocol.files import InputTensor
from hil.protocol.stream import StreamedInput

_CHANNEL_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_LETTERBOX_GREY = 114  # what YOLO models are trained with
_RESAMPLING = Image.Resampling.BILINEAR


class PictureGeometry(NamedTuple):
    height: int
    width: int
    channels: int
    planar: bool

    @property
    def mode(self) -> str:
        return _CHANNEL_MODES[self.channels]


class PictureRegion(NamedTuple):
    """Where a picture lies in the model's input, in fractions of the input. A cropped picture reaches beyond it."""

    left: float = 0.0
    top: float = 0.0
    width: float = 1.0
    height: float = 1.0

    def in_picture(self, boxes: Array) -> Array:
        """Boxes of left, top, right and bottom, from fractions of the input to fractions of the picture."""
        return np.asarray(np.clip((boxes - np.tile(self[:2], 2)) / np.tile(self[2:], 2), 0, 1))

    def in_input(self, boxes: Array) -> Array:
        return np.asarray(boxes * np.tile(self[2:], 2) + np.tile(self[:2], 2))


class FittedPicture(NamedTuple):
    """A picture that has been made into an input."""

    pixels: Array  # height, width and channels
    table: Array  # the input's value for each level and channel
    is_planar: bool
    shape: tuple[int, ...]
    image: Image.Image  # as the model gets it
    size: tuple[int, int]  # the picture's own width and height
    region: PictureRegion

    @property
    def values(self) -> Array:
        values = _looked_up(self.pixels, self.table)
        return (values.transpose(2, 0, 1) if self.is_planar else values).reshape(self.shape)

    def streamed(self) -> StreamedInput:
        """In as few bytes as it can be sent in."""
        is_shared = (self.table == self.table[:, :1]).all()
        if self.table.itemsize == 1 or (self.is_planar and not is_shared):
            return StreamedInput(self.values.tobytes())
        tables = tuple(column.tobytes() for column in self.table.T[: 1 if is_shared else None])
        return StreamedInput((self.pixels.transpose(2, 0, 1) if self.is_planar else self.pixels).tobytes(), tables)


def geometry(shape: Sequence[int], layout: str | None = None) -> PictureGeometry | None:
    """How a tensor of this shape holds one image, if it can."""
    if len(shape) == 4 and shape[0] == 1:
        shape = shape[1:]
    if len(shape) == 2 and min(shape) > 1:
        shape = (*shape, 1)
    if len(shape) != 3:
        return None
    if layout != "nchw" and shape[2] in _CHANNEL_MODES:
        return PictureGeometry(shape[0], shape[1], shape[2], planar=False)
    if layout != "nhwc" and shape[0] in _CHANNEL_MODES:
        return PictureGeometry(shape[1], shape[2], shape[0], planar=True)
    return None


def wanted_by(spec: TensorSpec, config: InputsConfig, where: str) -> PictureGeometry:
    wanted = geometry(spec.shape, config.layout)
    if wanted is None or numpy_type(spec.dtype).kind not in "iuf":
        layout = f" as {config.layout}" if config.layout else ""
        raise UsageError(f"{where}: {spec} does not hold one image of 1, 3 or 4 channels{layout}. Use a .npy file.")
    if min(wanted.height, wanted.width) == 1 and -1 in spec.signature[1:]:
        raise UsageError(f"{where}: {spec} has no fixed size. Choose one with `shapes`.")
    return wanted


def fit_image(data: bytes, where: str, spec: TensorSpec, config: InputsConfig) -> FittedPicture:
    return fit_picture(decode_image(data, where, wanted_by(spec, config, where).mode), where, spec, config)


def fit_picture(original: Image.Image, where: str, spec: TensorSpec, config: InputsConfig) -> FittedPicture:
    """The picture has the input's mode already."""
    wanted = wanted_by(spec, config, where)
    image, region = _resized(original, wanted, config.resize, where)
    pixels = np.asarray(image).reshape(wanted.height, wanted.width, wanted.channels)
    if config.color == "bgr" and wanted.channels > 1:
        pixels = pixels[..., [2, 1, 0, 3][: wanted.channels]]
    levels = np.arange(256.0)[:, None].repeat(wanted.channels, axis=1)
    table = _normalised(levels, spec, config).astype(numpy_type(spec.dtype))
    return FittedPicture(pixels, table, wanted.planar, spec.shape, image, original.size, region)


def _looked_up(pixels: Array, table: Array) -> Array:
    """`table` has the value of each level in each channel. This is several times quicker than arithmetic on pixels."""
    if (table != table[:, :1]).any():
        return np.stack([table[:, channel][pixels[..., channel]] for channel in range(table.shape[1])], axis=-1)
    if table.itemsize == 1 and np.array_equal(table[:, 0], int(table[0, 0]) + np.arange(256)):
        return np.asarray(pixels + table[:1, 0].view(np.uint8)).view(table.dtype)
    return np.asarray(table[:, 0][pixels])


def decode_image(data: bytes, where: str, mode: str = "RGB") -> Image.Image:
    with image_errors(where):
        return converted(open_image(data, where), mode)


def _resized(image: Image.Image, wanted: PictureGeometry, how: str, where: str) -> tuple[Image.Image, PictureRegion]:
    size = (wanted.width, wanted.height)
    if image.size == size:
        return image, PictureRegion()
    if how == "none":
        raise UsageError(
            f"{where}: {image.width}x{image.height}, but the model takes {wanted.width}x{wanted.height}. "
            "Set `resize` to stretch, letterbox or crop."
        )
    if how == "stretch":
        return image.resize(size, _RESAMPLING), PictureRegion()
    if how == "crop":
        ratio = max(wanted.width / image.width, wanted.height / image.height)
        width, height = ratio * image.width / wanted.width, ratio * image.height / wanted.height
        return ImageOps.fit(image, size, _RESAMPLING), PictureRegion((1 - width) / 2, (1 - height) / 2, width, height)
    ratio = min(wanted.width / image.width, wanted.height / image.height)
    inner = image.resize((max(1, round(image.width * ratio)), max(1, round(image.height * ratio))), _RESAMPLING)
    boxed = Image.new("L", size, _LETTERBOX_GREY).convert(image.mode)
    corner = (wanted.width - inner.width) // 2, (wanted.height - inner.height) // 2
    boxed.paste(inner, corner)
    return boxed, PictureRegion(
        *(pixels / whole for pixels, whole in zip((*corner, *inner.size), size * 2, strict=True))
    )


def _normalised(pixels: Array, spec: TensorSpec, config: InputsConfig) -> Array:
    for key, numbers in (("mean", config.mean), ("std", config.std)):
        if len(numbers) not in (0, 1, pixels.shape[-1]):
            raise UsageError(f"inputs.{key}: {len(numbers)} numbers for {spec}. Give one, or one for each channel.")
    is_float, (scale, zero_point) = numpy_type(spec.dtype).kind == "f", spec.quantisation
    if config.mean or config.std:
        values = (pixels - np.array(config.mean or 0.0)) / np.array(config.std or 1.0)
        return values if is_float else quantise(values, spec.dtype, scale or 1.0, zero_point)
    if is_float:
        return pixels / 255
    if not scale and spec.dtype != "int8":
        return pixels
    low, high = integer_range(spec.dtype)
    return np.asarray(np.rint(low + pixels * ((high - low) / 255)))


def input_picture(tensor: InputTensor) -> Image.Image | None:
    """An RGB picture of an input that has the shape of one, with its values stretched from black to white."""
    found = geometry(tensor.shape)
    if found is None or min(found.height, found.width) < 8 or numpy_type(tensor.dtype).kind not in "iuf":
        return None
    values = np.nan_to_num(real_values(to_array(tensor)), posinf=0, neginf=0)
    values = values.reshape(found.channels, -1).T if found.planar else values.reshape(-1, found.channels)
    pixels = np.rint((values - values.min()) * 255 / (np.ptp(values) or 1)).astype(np.uint8)
    rgb = pixels[:, :3] if found.channels > 1 else pixels.repeat(3, axis=1)
    return Image.fromarray(rgb.reshape(found.height, found.width, 3))
