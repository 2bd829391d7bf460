"""A board's serial console: captured throughout, and a way in when the network is down."""

from hil.lab.transports.console.config import SerialConfig
from hil.lab.transports.console.console import Console, ConsoleResult
from hil.lab.transports.console.events import KernelEvent, kernel_events

__all__ = ["Console", "ConsoleResult", "KernelEvent", "SerialConfig", "kernel_events"]
