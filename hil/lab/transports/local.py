"""This machine as a board."""

from hil.lab.transports import Channel
from hil.lab.transports.process import ProcessChannel


class LocalTransport:
    def start(self, command: str) -> Channel:
        return ProcessChannel(["/bin/sh", "-c", command])

    def close(self) -> None:
        """There is no connection."""
