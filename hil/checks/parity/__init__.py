"""Do the board's outputs agree with the reference?"""

from hil.checks.parity.check import CHECK
from hil.checks.parity.expectation import Expectation

__all__ = ["CHECK", "Expectation"]
