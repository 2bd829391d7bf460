"""The frames of animations, stacks of pages and videos."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from hil.errors import UsageError, file_errors
from hil.inputs.config import MAX_SAMPLES
from hil.inputs.decoding import check_size, converted, image_errors, open_image
from hil.inputs.extras import from_extra

ClipFrame = tuple[int | None, Image.Image]  # with its number in the clip, which a still picture lacks

# In other formats, such as a phone's MPO or HEIC, further pictures are previews and depth maps of the first.
_CLIP_FORMATS = ("GIF", "PNG", "WEBP", "TIFF", "AVIF")
_TIFF_SUBFILE_TYPE, _PREVIEW_OR_MASK = 254, 0b101
# FFmpeg goes by content, and would follow a playlist to other files and hosts.
_CONTAINERS = "mov,matroska,avi,mpeg,mpegts,mpegvideo,ogg,asf,flv,h264,hevc,mjpeg,jpeg_pipe,yuv4mpegpipe"


def image_frames(data: bytes, where: str, mode: str, every: int) -> Iterator[ClipFrame]:
    with image_errors(where):
        image = open_image(data, where)
        total = getattr(image, "n_frames", 1) if image.format in _CLIP_FORMATS else 1
        if total == 1:
            yield None, converted(image, mode)
            return
        numbers = _pages(image, total) if image.format == "TIFF" else range(total)
        _check_length(len(numbers), every, where)
        # One frame could not show a frozen accelerator, so a short clip keeps its last one too.
        for number in sorted({*numbers[::every], *(numbers[-1:] if len(numbers) <= every else ())}):
            image.seek(number)
            check_size(*image.size)
            # The next frame is drawn over this one, which must therefore stay as it is.
            yield number if len(numbers) > 1 else None, converted(image.copy(), mode)


def _pages(tiff: Image.Image, total: int) -> list[int]:
    pages = []
    for number in range(total):
        tiff.seek(number)
        if not tiff.getexif().get(_TIFF_SUBFILE_TYPE, 0) & _PREVIEW_OR_MASK:
            pages.append(number)
    return pages or [0]


def video_frames(path: Path, mode: str, every: int) -> Iterator[ClipFrame]:
    av, where = from_extra("av", "video", str(path)), str(path)
    with file_errors(path, remedy="Check its permissions."):
        file = path.open("rb")
    number = -1
    with file, image_errors(where):
        try:
            with av.open(file, options={"format_whitelist": _CONTAINERS}, metadata_errors="ignore") as video:
                for stream in video.streams.video[:1]:
                    check_size(stream.width, stream.height)
                    seconds = (video.duration or 0) / av.time_base
                    _check_length(stream.frames or int(seconds * (stream.average_rate or 0)), every, where)
                    for number, frame in enumerate(video.decode(stream)):
                        if number % every == 0:
                            yield number, _upright(frame, mode)
                    if 0 < number < every:
                        yield number, _upright(frame, mode)
        except (av.FFmpegError, OSError) as error:
            raise UsageError(f"{where}: not a video that can be read ({error.strerror}). Replace it.") from None
    if number < 0:
        raise UsageError(f"{where}: the file holds no frame. Replace or remove it.")


def _upright(frame: Any, mode: str) -> Image.Image:
    """A phone stores an upright video on its side."""
    return converted(frame.to_image().rotate(frame.rotation, expand=True), mode)


def _check_length(frames: int, every: int, where: str) -> None:
    if frames > MAX_SAMPLES * every:
        raise UsageError(
            f"{where}: it has {frames} frames, and the limit is {MAX_SAMPLES} samples. "
            f"Write `every: {math.ceil(frames / MAX_SAMPLES)}` or more under `inputs`."
        )
