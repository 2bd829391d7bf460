"""edgefirst-tflite's `CameraAdaptor`: the VX delegate converts a camera's pixels on the NPU."""

from typing import Any, Optional

from hil.runtime.dmabuf.extension import Extension, FormatInfo
from hil.runtime.dmabuf.formats import FORMATS, FOURCCS, NUMERIC_FOURCCS, camera_format
from hil.runtime.errors import InvalidArgumentError


class CameraAdaptor(Extension):
    """Set a format before the first invoke. The setters also accept formats that `is_supported` denies.

    The vendor reads a misspelt format as rgb. Here it is unsupported, and an error where an answer is needed.
    """

    VX, HAL = "VxCameraAdaptor", "hal_camera_adaptor_"

    def is_format_supported(self, format: str) -> bool:
        if not self.has_hal:
            return self.is_supported(format)
        return format.lower() in FORMATS and bool(self._call("hal_camera_adaptor_is_supported", format.encode()))

    def format_info(self, format: str) -> dict[str, Any]:
        if self.has_hal:
            info = FormatInfo()
            self._hal("hal_camera_adaptor_get_format_info", _spelt(format), info)
            values = (info.input_channels, info.output_channels, info.fourcc.decode(errors="replace"))
        else:
            values = (self.input_channels(format), self.output_channels(format), self.fourcc(format) or "")
        return dict(zip(("input_channels", "output_channels", "fourcc"), values))

    def set_format(self, tensor_index: int, format: str) -> None:
        self._vx("VxCameraAdaptorSetFormat", tensor_index, _spelt(format))

    def set_format_ex(
        self, tensor_index: int, format: str, width: int, height: int, letterbox: bool = False, letterbox_color: int = 0
    ) -> None:
        """The vendor stores the size and the letterbox, but never applies them."""
        self._vx("VxCameraAdaptorSetFormatEx", tensor_index, _spelt(format), width, height, letterbox, letterbox_color)

    def set_formats(self, tensor_index: int, camera_format: str, model_format: str) -> None:
        self._vx("VxCameraAdaptorSetFormats", tensor_index, _spelt(camera_format), _spelt(model_format))

    def set_fourcc(self, tensor_index: int, fourcc: int) -> None:
        """The first letter is the low byte."""
        if fourcc not in (int.from_bytes(known.encode(), "little") for known in NUMERIC_FOURCCS):
            raise InvalidArgumentError(
                f"Unknown FourCC {fourcc:#x}. Choose from: {', '.join(sorted(NUMERIC_FOURCCS))}."
            )
        self._vx("VxCameraAdaptorSetFourCC", tensor_index, fourcc)

    def format(self, tensor_index: int) -> Optional[str]:
        return self._text("VxCameraAdaptorGetFormat", tensor_index)

    def is_supported(self, format: str) -> bool:
        known = self.has_vx and format.lower() in FORMATS
        return known and bool(self._call("VxCameraAdaptorIsSupported", format.encode()))

    def input_channels(self, format: str) -> int:
        return int(self._call("VxCameraAdaptorGetInputChannels", _spelt(format))) if self.has_vx else 0

    def output_channels(self, format: str) -> int:
        return int(self._call("VxCameraAdaptorGetOutputChannels", _spelt(format))) if self.has_vx else 0

    def fourcc(self, format: str) -> Optional[str]:
        return self._text("VxCameraAdaptorGetFourCC", format.encode()) if format.lower() in FORMATS else None

    def from_fourcc(self, fourcc: str) -> Optional[str]:
        return self._text("VxCameraAdaptorFromFourCC", fourcc.encode()) if fourcc in FOURCCS else None

    def _text(self, name: str, argument: object) -> Optional[str]:
        text = self._call(name, argument) if self.has_vx else None
        return None if text is None else str(text.decode(errors="replace"))


def _spelt(format: str) -> bytes:
    return camera_format(format).name.encode()
