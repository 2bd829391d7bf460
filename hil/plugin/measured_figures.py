"""The figures that a Python test reports with `board.measure`."""

import math
from typing import Any

from hil.checks import Figure, Verdict
from hil.checks.baseline import UNIT_OF
from hil.config.fields import check_name
from hil.config.secrets import redact
from hil.errors import UsageError
from hil.text import printable


class MeasuredFigures:
    def __init__(self) -> None:
        self._values: dict[str, float] = {}
        self._declared: dict[str, Figure] = {}

    def add(self, name: str, value: Any, unit: str, better: Any, tolerance: float) -> None:
        try:
            check_name(name)
            number = float(value)
        except (TypeError, ValueError) as error:
            raise UsageError(f"board.measure takes a name and a number: {error}") from None
        if not math.isfinite(number):
            raise UsageError(f"board.measure: '{name}' is {number}. Give a finite number.")
        if better not in ("lower", "higher", None):
            raise UsageError(f"board.measure: `better` is 'lower', 'higher' or None, not {better!r}.")
        if not 0 <= tolerance < math.inf:
            raise UsageError(
                f"board.measure: `tolerance` is a share of the approved value, such as 0.1, not {tolerance}."
            )
        if name in self._values:
            raise UsageError(f"board.measure: this test has already reported '{name}'. Report the median, once.")
        self._values[name] = number
        # Mask the unit as the baseline does, because a figure is compared only if the two units are equal.
        self._declared[name] = Figure(name, printable(redact(str(unit))), better, float(tolerance))

    def verdict(self) -> Verdict:
        summary = ", ".join(f"{name} {self._declared[name].text(value)}" for name, value in self._values.items())
        units = {UNIT_OF + name: figure.unit for name, figure in self._declared.items() if figure.better}
        return Verdict("pass", summary or "no figures", figures=self._values, declared=self._declared, basis=units)
