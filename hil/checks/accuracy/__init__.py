"""Accuracy on a labelled set."""

from hil.checks.accuracy.check import Accuracy

CHECK = Accuracy()
