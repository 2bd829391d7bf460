"""What a sweep of probes found on one board."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

ProbeOutcome = Literal["right", "wrong", "refused", "failed", "crashed", "timeout"]
FAULTS: tuple[ProbeOutcome, ...] = ("wrong", "crashed", "timeout")  # A probe that `failed` at least said so.
WORST_FIRST: tuple[ProbeOutcome, ...] = (*FAULTS, "failed", "refused", "right")
VERSION = 1


@dataclass(frozen=True)
class ProbeRow:
    op: str
    dtype: str
    description: str
    result: ProbeOutcome
    detail: str = ""  # How far it is off, the delegate's reason for a refusal, or the error.
    node_op: str = ""  # The op that `traits` describe. In a pattern it is the wrong or refused node's, or the first's.
    traits: Mapping[str, str] = field(default_factory=dict)
    file: str = ""  # The model of a probe that went wrong, relative to the table's own folder.

    @property
    def name(self) -> tuple[str, str, str]:
        return self.op, self.dtype, self.description


@dataclass(frozen=True)
class OpTable:
    board: str
    soc: str
    simulated: bool
    engine: str
    delegates: tuple[str, ...]  # The chain, each with its options.
    compile: str  # The command, if the probes went through one.
    software: Mapping[str, str]  # The BSP, the kernel, the runtime's version and the hashes of the libraries.
    hil: str
    probes: tuple[ProbeRow, ...] = ()
    only_together: tuple[str, ...] = ()  # How each batch went wrong in which no probe has a fault by itself.

    @property
    def setup(self) -> dict[str, str]:
        """All that the results may depend on, by name."""
        own = {"soc": self.soc, "engine": self.engine, "chain": ", ".join(self.delegates), "compile": self.compile}
        return {name: value for name, value in {**own, **self.software, "hil": self.hil}.items() if value}
