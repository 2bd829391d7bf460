"""The zero-copy task and what it measures."""

from dataclasses import dataclass
from typing import Optional


@dataclass(frozen=True)
class ZeroCopyTask:
    path: str
    buffers: int = 1
    camera_format: Optional[str] = None


@dataclass(frozen=True)
class ZeroCopyMeasurement:
    exporter: Optional[str]
