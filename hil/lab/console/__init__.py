"""A board's serial console: captured throughout, and a way in when the network is down."""

from hil.lab.console.config import SerialConfig
from hil.lab.console.console import Console, ConsoleResult
from hil.lab.console.events import KernelEvent, kernel_events

__all__ = ["Console", "ConsoleResult", "KernelEvent", "SerialConfig", "kernel_events"]
