"""The zero-copy task and what it measures."""

from dataclasses import dataclass
from typing import Literal, Optional

from hil.protocol.files import Outputs


@dataclass(frozen=True)
class ZeroCopyTask:
    """Send changing frames to the model's first input through dma-bufs, and the same frames by copying."""

    path: str
    buffers: int = 1
    camera_format: Optional[str] = None
    allocator: Optional[str] = None
    camera: Optional[str] = None  # a V4L2 device, whose frames take the place of the samples


@dataclass(frozen=True)
class Frame:
    buffer: int
    shared: Outputs  # through the dma-buf
    copied: Outputs  # written to the tensor of another interpreter, after conversion by the CPU
    unconverted: Optional[Outputs] = None  # what ignoring the camera format would give, where that is another input


@dataclass(frozen=True)
class ZeroCopyRefusal:
    """Why no frame could be sent."""

    kind: Literal["unsupported", "not-dma-buf", "permission-denied", "format-not-applied"]
    message: str


@dataclass(frozen=True)
class ZeroCopyMeasurement:
    exporter: Optional[str] = None  # the kernel's name for the driver behind the buffers
    delegate: Optional[str] = None  # the one that was given them
    frames: tuple[Frame, ...] = ()
    refusal: Optional[ZeroCopyRefusal] = None
