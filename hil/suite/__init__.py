"""Private: suite files to cases, targets and expectations."""

from hil.suite.loader import Suite, load_suite
from hil.suite.target import Subject, Target
from hil.suite_files import find_suites

__all__ = ["Subject", "Suite", "Target", "find_suites", "load_suite"]
