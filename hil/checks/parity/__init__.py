"""Checks that the board's outputs agree with the reference."""

from hil.checks.parity.check import CHECK
from hil.checks.parity.expectation import ParityExpectation

__all__ = ["CHECK", "ParityExpectation"]
