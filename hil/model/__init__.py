"""Reads .tflite files without running them."""

from hil.model.flat import ModelError
from hil.model.graph import DISPATCH_OP, EntryPoint, NeutronStamp, Operator, SignatureDef, Subgraph, Tensor
from hil.model.model import Model

__all__ = [
    "DISPATCH_OP",
    "EntryPoint",
    "Model",
    "ModelError",
    "NeutronStamp",
    "Operator",
    "SignatureDef",
    "Subgraph",
    "Tensor",
]
