"""The version that the converter gives a node. Delegates refuse by it, and old runtimes look up kernels by it."""

from hil.ops.catalogue.rows import ProbeSettings, builtins
from hil.surgery.graph import DraftOp


def version_of(node: DraftOp, dtype: str, settings: ProbeSettings) -> int:
    builtin = builtins()[node.name]
    features = {key for key, value in settings.items() if value and value != "NONE"}
    features |= {tensor.dtype for tensor in (*node.inputs, *node.outputs) if tensor}
    shapes = [tensor.shape for tensor in node.inputs if tensor]
    if max(map(len, shapes)) > 4:
        features |= {"rank5", "broadcast5"} if len(set(shapes)) > 1 else {"rank5"}
    if len(shapes[0]) == 3:
        features.add("rank3")
    return max([builtin.versions[dtype], *(version for key, version in builtin.raised.items() if key in features)])
