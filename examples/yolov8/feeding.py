"""From a photo to the model's input: by copying, through a dma-buf, or as a camera's RGBA through a dma-buf."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image

from hil.runtime import Interpreter
from hil.runtime.dmabuf import bind_tensor

GREY = (114, 114, 114)  # YOLO models are trained with this padding.


class Letterbox(NamedTuple):
    zoom: float
    corner: tuple[int, int]

    def in_photo(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes - self.corner * 2) / self.zoom


class Feeder:
    """Make it before the first invoke, since VX compiles the graph then."""

    def __init__(self, interpreter: Interpreter, *, zero_copy: bool) -> None:
        self._interpreter = interpreter
        details, *others = interpreter.get_input_details()
        shape = details["shape"].tolist()
        if others or len(shape) != 4 or shape[0] != 1 or 3 not in (shape[1], shape[3]):
            raise ValueError(f"the model must take one RGB picture, but it takes {shape}.")
        self._is_planar = shape[3] != 3
        height, width = shape[2:] if self._is_planar else shape[1:3]
        self.size = (width, height)
        self._levels = _levels(np.dtype(details["dtype"]), *details["quantization"])
        self._binding, self._is_rgba, self.route = None, False, "by copying"
        if zero_copy and interpreter.dmabuf():
            self._bind()

    def _bind(self) -> None:
        adaptor = self._interpreter.camera_adaptor()
        # The adaptor drops the alpha channel and shifts pixels for int8. It can neither scale nor transpose them.
        takes_pixels = self._levels.itemsize == 1 and bool((np.diff(self._levels.astype(int)) == 1).all())
        self._is_rgba = bool(adaptor and adaptor.is_supported("rgba") and takes_pixels and not self._is_planar)
        if self._is_rgba:
            self._binding = bind_tensor(self._interpreter, "vx", allocator="delegate", camera_format="rgba")
            self.route = "through a DMA-BUF as RGBA, which CameraAdaptor converts"
        else:
            self._binding = bind_tensor(self._interpreter, "hal")
            self.route = "through a DMA-BUF"

    def prepare(self, photo: Image.Image) -> tuple[np.ndarray, Letterbox]:
        zoom = min(self.size[0] / photo.width, self.size[1] / photo.height)
        inner = photo.resize((max(1, round(photo.width * zoom)), max(1, round(photo.height * zoom))), Image.BILINEAR)
        letterbox = Letterbox(zoom, ((self.size[0] - inner.width) // 2, (self.size[1] - inner.height) // 2))
        boxed = Image.new("RGBA" if self._is_rgba else "RGB", self.size, GREY)
        boxed.paste(inner, letterbox.corner)
        pixels = np.asarray(boxed)
        if self._is_rgba:
            return pixels, letterbox
        return np.take(self._levels, pixels.transpose(2, 0, 1) if self._is_planar else pixels), letterbox

    def write(self, frame: np.ndarray) -> None:
        if self._binding is None:
            self._interpreter.set_tensor(0, frame)
        else:
            with self._binding.writing() as buffer:
                buffer[:] = frame.data.cast("B")

    def invoke(self) -> None:
        if self._binding is None:
            self._interpreter.invoke()
        else:
            with self._binding.using():
                self._interpreter.invoke()


def _levels(dtype: np.dtype, scale: float, zero_point: int) -> np.ndarray:
    """The input's value for each level of a pixel. The model wants 0 to 1."""
    real = np.arange(256) / 255
    if dtype.kind == "f":
        return real.astype(dtype)
    limits = np.iinfo(dtype)
    stored = np.rint(real / scale) + zero_point if scale else np.arange(256) + limits.min
    return np.clip(stored, limits.min, limits.max).astype(dtype)
