"""Checks the model's accuracy on a labelled set."""

from hil.checks.accuracy.check import Accuracy

CHECK = Accuracy()
