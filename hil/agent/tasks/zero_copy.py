"""Sends changing frames through dma-bufs, then the same frames by copying, and keeps the outputs of both."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple, Optional, cast

from hil.agent.tasks import ProgressReporter
from hil.agent.tasks.loaded import LoadedModel
from hil.protocol.files import Blob, Outputs, Sample
from hil.protocol.job import Job
from hil.protocol.zero_copy import Frame, ZeroCopyMeasurement, ZeroCopyRefusal, ZeroCopyTask
from hil.runtime.dmabuf.binding import Binding
from hil.runtime.dmabuf.errors import DeviceAccessError, DmaBufError, FormatError, NotDmaBufError
from hil.runtime.dmabuf.formats import FORMATS, CameraFormat, camera_format, flip_sign
from hil.runtime.dmabuf.paths import BindRequest, is_image
from hil.runtime.dmabuf.v4l2 import Camera
from hil.runtime.errors import TfLiteError

_ROUNDS = 4  # frames through each buffer
_SPARE_BUFFERS = 2  # a camera stalls unless it has some to fill while ours are held


class _SentFrame(NamedTuple):
    buffer: int
    pixels: bytes
    outputs: Outputs


def run(job: Job, progress: ProgressReporter) -> None:
    task = cast(ZeroCopyTask, job.task)
    format = camera_format(task.camera_format) if task.camera_format else None
    try:
        with LoadedModel(job, progress) as loaded, ExitStack() as stack:
            progress.phase("bind")
            camera = stack.enter_context(_open_camera(job, task, format)) if task.camera else None
            binding = _bind(loaded, task, camera)
            found = ZeroCopyMeasurement(binding.buffers[0].exporter, binding.delegate)
            progress.report(measurement=found)
            sent = list(_share(job, progress, loaded, binding, camera, format))
    except DmaBufError as error:
        progress.report(measurement=ZeroCopyMeasurement(refusal=_refusal(error)))
        return
    progress.report(measurement=replace(found, frames=tuple(_copy(job, progress, sent, format))))


def _open_camera(job: Job, task: ZeroCopyTask, format: Optional[CameraFormat]) -> Camera:
    image, format = job.samples[0][0], format or FORMATS["rgb"]
    if not is_image(image.dtype, image.shape):
        raise DmaBufError(f"A camera needs an 8-bit [1, height, width, 3] input, not {image.dtype}{list(image.shape)}.")
    height, width = image.shape[1:3]
    camera = Camera(str(task.camera), width, height, format.v4l2 or format.fourcc, task.buffers + _SPARE_BUFFERS)
    if format.is_packed_rgb and camera.stride != width * format.channels:
        camera.close()
        raise DmaBufError(
            f"The camera {task.camera} pads rows of {width * format.channels} bytes to {camera.stride}, "
            "and a tensor has no padding. Choose a width that it does not pad."
        )
    return camera


def _bind(loaded: LoadedModel, task: ZeroCopyTask, camera: Optional[Camera]) -> Binding:
    if loaded.entry.subgraph or not loaded.entry.inputs:
        raise DmaBufError("Only an input of the model's first subgraph can live in a dma-buf.")
    buffers = camera.buffers[: task.buffers] if camera else task.buffers
    tensor = loaded.entry.inputs[0].index
    request = BindRequest(loaded.interpreter, loaded.delegates, tensor, buffers, task.allocator, task.camera_format)
    binding = request.bind(task.path)
    if task.camera_format and not camera_format(task.camera_format).is_packed_rgb:
        raise DmaBufError(f"The harness cannot convert {task.camera_format} itself, so it has nothing to compare with.")
    return binding


def _sample(job: Job, number: int) -> Sample:
    """Each buffer gets another sample than it had, and than its neighbour has."""
    turn, buffer = divmod(number, cast(ZeroCopyTask, job.task).buffers)
    return job.samples[(turn + buffer) % len(job.samples)]


def _share(
    job: Job,
    progress: ProgressReporter,
    loaded: LoadedModel,
    binding: Binding,
    camera: Optional[Camera],
    format: Optional[CameraFormat],
) -> Iterator[_SentFrame]:
    interpreter = loaded.interpreter
    for number in range(_ROUNDS * len(binding.buffers)):
        progress.phase("invoke")
        buffer, (first, *others) = number % len(binding.buffers), _sample(job, number)
        for tensor, given in zip(loaded.entry.inputs[1:], others):
            interpreter.write(tensor.index, given.data.read())
        with ExitStack() as held:
            if camera:
                held.enter_context(_frame_in(camera, buffer))
                with binding.reading(buffer) as view:
                    pixels = bytes(view)
            else:
                pixels = first.data.read()
                pixels = format.pack(_as(first.dtype, pixels)) if format else pixels
                with binding.writing(buffer) as view:
                    view[:] = pixels
            with binding.using(buffer):
                loaded.invoke() if number else loaded.first_invoke()
        if loaded.interpreter is not interpreter:
            raise TfLiteError("An optional delegate failed at the first invoke, after the buffers were bound.")
        yield _SentFrame(buffer, pixels, loaded.read())


@contextmanager
def _frame_in(camera: Camera, wanted: int) -> Iterator[None]:
    """Frames in other buffers are dropped."""
    while True:
        with camera.frame() as index:
            if index == wanted:
                yield
                return


def _copy(
    job: Job, progress: ProgressReporter, sent: list[_SentFrame], format: Optional[CameraFormat]
) -> Iterator[Frame]:
    def outputs(number: int, data: bytes, first: bool = False) -> Outputs:
        image, *others = _sample(job, number)
        loaded.write((replace(image, data=Blob.of_bytes(data)), *others))
        progress.phase("invoke")
        loaded.first_invoke() if first else loaded.invoke()
        return loaded.read()

    dtype = job.samples[0][0].dtype
    inputs = [_as(dtype, format.unpack(each.pixels)) if format else each.pixels for each in sent]
    with LoadedModel(job, progress, report=False) as loaded:
        # In the same order as before, since the model may keep state.
        copied = [outputs(number, data, first=not number) for number, data in enumerate(inputs)]
        for number, (each, data) in enumerate(zip(sent, inputs)):
            raw = each.pixels[: len(data)]
            yield Frame(each.buffer, each.outputs, copied[number], outputs(number, raw) if raw != data else None)


def _as(dtype: str, pixels: bytes) -> bytes:
    """Between a camera's bytes and the model's, in either direction."""
    return flip_sign(pixels) if dtype == "int8" else pixels


def _refusal(error: DmaBufError) -> ZeroCopyRefusal:
    if isinstance(error, NotDmaBufError):
        return ZeroCopyRefusal("not-dma-buf", str(error))
    if isinstance(error, DeviceAccessError):
        return ZeroCopyRefusal("permission-denied", str(error))
    return ZeroCopyRefusal("format-not-applied" if isinstance(error, FormatError) else "unsupported", str(error))
