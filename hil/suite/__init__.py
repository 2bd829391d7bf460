"""Reads suite files into cases, targets and expectations. This package is private."""

from hil.suite.loader import Suite, load_suite
from hil.suite.target import Subject, Target
from hil.suite_files import find_suites

__all__ = ["Subject", "Suite", "Target", "find_suites", "load_suite"]
