"""The part of linux/videodev2.h that capturing needs. A test checks it against the header."""

from ctypes import Structure, Union, c_char, c_int32, c_long, c_uint8, c_uint32, c_ulong, c_void_p, sizeof

CAPTURE, CAPTURE_MPLANE = 1, 9
MEMORY_MMAP, MEMORY_DMABUF = 1, 4
CAP_VIDEO_CAPTURE_MPLANE = 0x1000
BUF_FLAG_ERROR = 0x40
FIELD_NONE = 1


def _words(*names: str) -> list[tuple[str, type]]:
    return [(name, c_uint32) for name in names]


class Capability(Structure):
    _fields_ = (("names", c_char * 80), *_words("version", "capabilities", "device_caps"), ("reserved", c_uint32 * 3))


class PixFormat(Structure):
    _fields_ = _words("width", "height", "pixelformat", "field", "bytesperline", "sizeimage")


class PixFormatMplane(Structure):
    """Up to its first plane."""

    _fields_ = _words("width", "height", "pixelformat", "field", "colorspace", "sizeimage", "bytesperline")


class _AnyFormat(Union):
    _fields_ = (("pix", PixFormat), ("pix_mp", PixFormatMplane), ("raw_data", c_uint8 * 200), ("aligned", c_void_p))


class Format(Structure):
    _fields_ = (("type", c_uint32), ("fmt", _AnyFormat))


class RequestBuffers(Structure):
    _fields_ = _words("count", "type", "memory", "capabilities", "flags")


class ExportBuffer(Structure):
    _fields_ = (*_words("type", "index", "plane", "flags"), ("fd", c_int32), ("reserved", c_uint32 * 11))


class _Location(Union):
    _fields_ = (("fd", c_int32), ("planes", c_ulong))


class Plane(Structure):
    _fields_ = (
        *_words("bytesused", "length"),
        ("m", _Location),
        ("data_offset", c_uint32),
        ("reserved", c_uint32 * 11),
    )


class Buffer(Structure):
    _fields_ = (
        *_words("index", "type", "bytesused", "flags", "field"),
        ("timestamp", c_long * 2),
        ("timecode", c_uint32 * 4),
        *_words("sequence", "memory"),
        ("m", _Location),
        *_words("length", "reserved2", "request_fd"),
    )


def _request(direction: int, number: int, argument: type) -> int:
    return direction << 30 | sizeof(argument) << 16 | ord("V") << 8 | number


VIDIOC_QUERYCAP = _request(2, 0, Capability)
VIDIOC_S_FMT = _request(3, 5, Format)
VIDIOC_REQBUFS = _request(3, 8, RequestBuffers)
VIDIOC_QBUF = _request(3, 15, Buffer)
VIDIOC_EXPBUF = _request(3, 16, ExportBuffer)
VIDIOC_DQBUF = _request(3, 17, Buffer)
VIDIOC_STREAMON = _request(1, 18, c_int32)
