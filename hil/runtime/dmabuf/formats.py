"""The camera formats of EdgeFirst's CameraAdaptor, and what it should make of them."""

from typing import NamedTuple

from hil.runtime.errors import InvalidArgumentError


class CameraFormat(NamedTuple):
    name: str
    fourcc: str  # as the adaptor spells it
    channels: int  # bytes in a pixel, as the adaptor counts them
    v4l2: str = ""  # as the kernel spells it; only for packed RGB, whose name is its byte order

    @property
    def is_packed_rgb(self) -> bool:
        return bool(self.v4l2)

    def pack(self, rgb: bytes) -> bytes:
        """The frame that a camera would deliver. Its fourth channel varies, so that using it by mistake shows."""
        frame = bytearray(len(rgb) // 3 * self.channels)
        for place, letter in enumerate(self.name):
            plane = rgb["rgb".index(letter) :: 3] if letter in "rgb" else rgb[::3][::-1]
            frame[place :: self.channels] = plane
        return bytes(frame)

    def unpack(self, frame: bytes) -> bytes:
        rgb = bytearray(len(frame) // self.channels * 3)
        for place, letter in enumerate("rgb"):
            rgb[place::3] = frame[self.name.index(letter) :: self.channels]
        return bytes(rgb)


def _plain(channels: int, *names: str) -> list[CameraFormat]:
    return [CameraFormat(name, name.upper(), channels) for name in names]


_FOUR_BYTES = {
    "rgba": "AB24",
    "bgra": "AR24",
    "rgbx": "XB24",
    "bgrx": "XR24",
    "argb": "BA24",
    "abgr": "RA24",
    "xrgb": "BX24",
    "xbgr": "RX24",
}
FORMATS = {
    each.name: each
    for each in (
        CameraFormat("rgb", "RGB3", 3, "RGB3"),
        CameraFormat("bgr", "BGR3", 3, "BGR3"),
        *(CameraFormat(name, name.upper(), 4, v4l2) for name, v4l2 in _FOUR_BYTES.items()),
        CameraFormat("rgb565", "RGBP", 2),
        CameraFormat("bgr565", "RGBR", 2),
        *_plain(1, "grey", "rggb", "bggr", "grbg", "gbrg"),
        *_plain(2, "yuyv", "uyvy", "yvyu", "vyuy", "nv12", "nv21"),
        *_plain(3, "yv16", "yv12"),
        CameraFormat("i422", "422P", 3),
        CameraFormat("i420", "YU12", 3),
        CameraFormat("yuv444", "YUV4", 3),
    )
}
FOURCCS = frozenset(each.fourcc for each in FORMATS.values())
# What `VxCameraAdaptorSetFourCC` knows.
NUMERIC_FOURCCS = FOURCCS | {"AB24", "AR24", "XB24", "XR24"}
_OTHER_SIGN = bytes(value ^ 0x80 for value in range(256))


def camera_format(name: str) -> CameraFormat:
    """The vendor reads any name that it does not know as rgb, so a misspelling has to stop here."""
    if name.lower() not in FORMATS:
        raise InvalidArgumentError(f"Unknown camera format {name!r}. Choose from: {', '.join(FORMATS)}.")
    return FORMATS[name.lower()]


def flip_sign(pixels: bytes) -> bytes:
    """From 0..255 to an int8 model's -128..127, or back."""
    return pixels.translate(_OTHER_SIGN)
