"""Do the board's outputs agree with the reference?"""

from hil.checks.parity.check import CHECK
from hil.checks.parity.expectation import Expectation
from hil.checks.parity.verdict import judge

__all__ = ["CHECK", "Expectation", "judge"]
