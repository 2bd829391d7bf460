"""What every power switch can do."""

import time
from abc import ABC, abstractmethod
from typing import Literal

from hil.config.secrets import redact
from hil.errors import LabFault
from hil.lab.transports.power.config import PowerConfig

State = Literal["on", "off"]


class PowerSwitch(ABC):
    def __init__(self, config: PowerConfig) -> None:
        self.config = config

    @abstractmethod
    def switch(self, state: State) -> None:
        """Raise OSError, with the reason, if the switch did not obey."""

    def on(self) -> None:
        self._switch("on")

    def off(self) -> None:
        self._switch("off")

    def cycle(self) -> None:
        self.off()
        try:
            time.sleep(self.config.off_s)
        finally:  # Ctrl-C must not leave the board switched off
            self.on()

    def _switch(self, state: State) -> None:
        try:
            self.switch(state)
        except OSError as error:
            raise LabFault(redact(f"cannot switch the power {state}: {error}. Check the board's `power`.")) from None
