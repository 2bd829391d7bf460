"""Writes changed copies of .tflite files."""

from hil.surgery.cutting import cut_out, part_of
from hil.surgery.tables import ModelCopy
from hil.surgery.tapping import isolated, tapped

__all__ = ["ModelCopy", "cut_out", "isolated", "part_of", "tapped"]
