"""Recognise trouble in console output or a kernel log."""

import re
from dataclasses import dataclass
from typing import Literal

from hil.remoteproc import CDSP_CRASH

KernelEventKind = Literal["panic", "oops", "lockup", "npu-hang", "out-of-memory", "reboot"]

_PATTERNS: dict[KernelEventKind, re.Pattern[str]] = {
    "panic": re.compile(r"Kernel panic - not syncing"),
    "oops": re.compile(
        r"Internal error: (Oops|synchronous external abort)|\bOops: \w|kernel BUG at |SError Interrupt on CPU"
        r"|Unable to handle kernel (NULL pointer|paging request|read from|write to|execut)"
    ),
    "lockup": re.compile(r"BUG: soft lockup|hard LOCKUP|rcu_\w+ (self-)?detected stall|blocked for more than \d+ sec"),
    "npu-hang": re.compile(
        r"\b(GPU|NP)\[\d+\]( core\d+)? hang|\[galcore\]: Stop driver to keep scene|AXI BUS ERROR"
        rf"|MMU exception is detected|{CDSP_CRASH}"
        r"|neutron is not ready, timeout|failed to reset neutron state"
    ),
    "out-of-memory": re.compile(r"Out of memory: Kill(ed)? process"),
    # A watchdog or a brown-out says nothing first: all that shows is the next boot.
    "reboot": re.compile(
        r"^U-Boot (SPL )?\d{4}\.\d\d|^Starting kernel \.\.\.|Booting Linux on physical CPU|reboot: Restarting system"
        r"|^Format: Log Type - Time\(microsec\)"
    ),
}


@dataclass(frozen=True)
class KernelEvent:
    kind: KernelEventKind
    line: str


def kernel_events(text: str) -> tuple[KernelEvent, ...]:
    """The first line of each kind, in the order seen."""
    events: dict[KernelEventKind, KernelEvent] = {}
    for line in map(str.strip, text.splitlines()):
        for kind, pattern in _PATTERNS.items():
            if kind not in events and pattern.search(line):
                events[kind] = KernelEvent(kind, line)
    return tuple(events.values())
