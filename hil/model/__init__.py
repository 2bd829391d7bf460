"""Reads .tflite files without running them."""

from hil.model.flat import ModelError
from hil.model.graph import DISPATCH_OP, Converter, Entry, Operator, Signature, Subgraph, Tensor
from hil.model.model import Model

__all__ = ["DISPATCH_OP", "Converter", "Entry", "Model", "ModelError", "Operator", "Signature", "Subgraph", "Tensor"]
