"""What a result says about the board that gave it. A value that could not be collected is None."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from hil.protocol.codec import LOCAL


@dataclass(frozen=True)
class Fingerprint:
    machine: Optional[str] = None
    compatible: tuple[str, ...] = ()  # device tree entries, or Android's SoC properties
    bsp: Optional[str] = None
    kernel: Optional[str] = None
    python: Optional[str] = None
    cores: Optional[int] = None
    hashes: Mapping[str, Optional[str]] = field(default_factory=dict)  # "library", "delegate:NAME", "firmware:NAME"


@dataclass(frozen=True)
class BoardState:
    governor: Optional[str] = None
    clocks_mhz: tuple[int, ...] = ()
    temperature_c: Optional[float] = None
    cores: tuple[int, ...] = ()
    not_set: tuple[str, ...] = ()  # each tuning that was asked for and not applied, with the reason


class Npu(NamedTuple):
    kind: str  # neutron, vx, hexagon, or any other word
    target: Optional[str] = None  # what its compiler calls it


@dataclass(frozen=True)
class BoardInfo:
    name: str
    soc: str
    simulated: bool = False
    identified: bool = False  # the board itself confirms the declared SoC
    fingerprint: Fingerprint = field(default_factory=Fingerprint)
    npu: Optional[Npu] = field(default=None, compare=False, metadata=LOCAL)  # as the profile declares it
    software_gpu: Optional[str] = None  # the renderer that stood in for a GPU, which makes a result simulated

    @property
    def real(self) -> bool:
        return self.identified and not self.simulated
