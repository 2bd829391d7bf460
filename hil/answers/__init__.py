"""Private: what a model's outputs mean, and how far two answers lie apart."""

from hil.answers.recognition import recognise
from hil.answers.task import Task, real_outputs

__all__ = ["Task", "real_outputs", "recognise"]
