"""Who supplies the custom ops that are met in practice."""

from collections.abc import Iterable

from hil.diagnosis import remedies
from hil.diagnosis.cause import Cause
from hil.model import DISPATCH_OP

NEUTRON_OPS = ("NeutronGraph", "NeutronOp")
# Compiled graphs, and the kind of delegate that runs them.
OWNERS = {"NeutronGraph": "neutron", "NeutronOp": "neutron", "vsi-npu": "vx", DISPATCH_OP: "npu"}
# Compiled for hardware that none of the stock delegates drives.
FOREIGN = {
    "edgetpu-custom-op": "a Coral Edge TPU",
    "ethos-u": "an Arm Ethos-U NPU",
}
IN_TFLITE = ("TFLite_Detection_PostProcess", "AudioSpectrogram", "Mfcc", "NumericVerify")
IN_XNNPACK = ("Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D")


def may_own(kind: str, op: str) -> bool:
    """Whether a delegate of this kind could take the op."""
    return kind in ("external", OWNERS.get(op)) or (kind == "xnnpack" and op in IN_XNNPACK)


def remedy_for(op: str) -> str:
    if op in NEUTRON_OPS:
        return remedies.NEUTRON_FIRST
    if op == DISPATCH_OP:
        return "LiteRT compiled this file for an NPU. Run it with `engine: litert` and the delegate `npu`."
    if op in OWNERS:
        return f"Put `{OWNERS[op]}` first among the delegates."
    if op in FOREIGN:
        return f"{op} was compiled for {FOREIGN[op]}. Use the model that it was compiled from."
    if op in IN_XNNPACK:
        return f"XNNPACK supplies {op}: add `xnnpack` to the delegates, or register a kernel under `custom_ops`."
    return remedies.CUSTOM_OP


def unresolved(ops: Iterable[str]) -> list[Cause]:
    """One cause for the custom ops among `ops` and one for the Flex ops, each naming all of its kind."""
    names = list(dict.fromkeys(ops))
    causes = []
    if custom := [name for name in names if not name.startswith("Flex")]:
        remedy = " ".join(dict.fromkeys(map(remedy_for, custom)))
        causes.append(Cause("unresolved-custom-op", f"No kernel or delegate runs {', '.join(custom)}.", remedy))
    if flex := [name for name in names if name.startswith("Flex")]:
        message = f"The model needs TensorFlow's own kernels for {', '.join(flex)}, and no Flex delegate is active."
        causes.append(Cause("flex-op", message, remedies.FLEX))
    return causes
