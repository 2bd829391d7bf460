"""Why a delegate left an op to the CPU, in its own words. Delegates name the op or a tensor's type, never the node."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from hil.diagnosis.log import SearchableLog
from hil.diagnosis.vx_tensors import reasons_in_tensors
from hil.model import Operator, Subgraph
from hil.model.ops import BUILTIN_CODES, CUSTOM, builtin_name

ANY_CUSTOM_OP = "a custom op (such as TFLite_Detection_PostProcess)"
GPU_BLOCK = r"not supported by gpu delegate:(?P<block>(?s:.{0,8000}?))(?:operations will run on the gpu|\Z)"
_GPU_LINE = re.compile(r"\b(?:CUSTOM (?P<custom>[\w-]+)|(?P<op>[A-Z][A-Z_\d]{1,40})): (?P<why>.{0,200})")
_VX_UNKNOWN_OP = r"fallback unsupported op (?P<code>\d{1,4}) to tflite"
_NNAPI = r"operator (?P<op>\w{1,60}) \(v\d+\) refused by nnapi delegate:? ?(?P<why>.{0,200})"
_QUALCOMM_COMPILER = r"\(code=(?P<code>\d{1,4})\) (?P<why>is not supported in qualcomm compiler)"
_QNN_VALIDATION = r"failed to validate op (?P<name>\S{1,120})(?: with error (?P<error>\w+))?"
# VX logs its reasons as errors, although the node only stays on the CPU. They are found by how VX spells the op.
_VX_REASON = (
    r"(?:error|warning): (?P<why>[^:\n]{0,80}(?:(?:not|n't|only) support|is only support|must be const)[^:\n]{0,90})"
)
_VX_SPELLINGS = {
    r"\bconv2d": ("CONV_2D",),
    r"depthwiseconv2d": ("DEPTHWISE_CONV_2D",),
    r"conv3d": ("CONV_3D",),
    r"transpose conv": ("TRANSPOSE_CONV",),
    r"fullyconnected|shuffled weight": ("FULLY_CONNECTED",),
    r"batchmatmul|adj_x": ("BATCH_MATMUL",),
    r"in reshape": ("RESHAPE",),
    r"in transpose": ("TRANSPOSE",),
    r"in resize|^shape tensor": ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
    r"in split": ("SPLIT", "SPLIT_V"),
    r"in reduce": ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY"),
    r"strides_tensor|_mask > 0": ("STRIDED_SLICE",),
    r"\(slice\)|slice in batch": ("SLICE",),
    r"^pad ": ("PAD",),
    r"^mirrorpad": ("MIRROR_PAD",),
    r"^cast ": ("CAST",),
    r"^arg ": ("ARG_MAX", "ARG_MIN"),
    r"^scatternd": ("SCATTER_ND",),
    r"in pow": ("POW",),
    r"in expand_dims": ("EXPAND_DIMS",),
    r"in reverse": ("REVERSE_V2",),
    r"space2depth": ("SPACE_TO_DEPTH",),
    r"depth2space": ("DEPTH_TO_SPACE",),
    r"batch2space|batchtospace": ("BATCH_TO_SPACE_ND",),
    r"space2batch": ("SPACE_TO_BATCH_ND",),
    r"input / f32 output": ("DEQUANTIZE",),
    r"input / a?symm? ": ("QUANTIZE",),
    r"^unidirectionallstm|^cell_state": ("UNIDIRECTIONAL_SEQUENCE_LSTM",),
    r"^(?:quantized|projection|aux) weights": ("BIDIRECTIONAL_SEQUENCE_LSTM",),
    r"sequencernn": ("UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN"),
    r"^(?:int16|int64|string|bool type) (?:in|out)put|^asym i16 input0|^vx-delegate doesn't support": (),
}
_VX_LACKS_IT = "VX does not have this op"
_MOST = 500


@dataclass(frozen=True)
class OpRefusal:
    ops: tuple[str, ...]  # those that it can be about; none when the delegate's words fit any op
    reason: str


def refusals(log: SearchableLog) -> tuple[OpRefusal, ...]:
    return tuple(dict.fromkeys((*_of_gpu(log), *_of_vx(log), *_of_others(log))))


def reason_for(op: str, refused: Iterable[OpRefusal]) -> str:
    """Empty when no delegate said anything about this op."""
    names = {op} if op in BUILTIN_CODES else {op, ANY_CUSTOM_OP}
    return "; ".join(each.reason for each in refused if names.intersection(each.ops))


def reason_for_node(graph: Subgraph, op: Operator, refused: Sequence[OpRefusal]) -> str:
    """Words that name no op are about this node if its tensors fit them. VX stops at the first that does."""
    named = reason_for(op.name, refused)
    said = {each.reason.lower(): each.reason for each in refused if not each.ops}
    fitting = (said[reason] for reason in reasons_in_tensors(graph, op) if reason in said)
    return named if _VX_LACKS_IT in named else next(fitting, named)


def _of_gpu(log: SearchableLog) -> Iterator[OpRefusal]:
    for hit in islice(log.find(GPU_BLOCK), _MOST):
        for line in hit.groups["block"].splitlines():
            # A logcat prefix can look like an op and its reason, so every place in the line is tried.
            matches = (_GPU_LINE.match(line, word.start()) for word in re.finditer(r"\b[A-Z]", line))
            if match := next(
                (each for each in matches if each and (each["custom"] or each["op"] in BUILTIN_CODES)), None
            ):
                op, why = match["custom"] or match["op"], match["why"].strip(" .")
                yield OpRefusal((op,), "the GPU has no kernel for this custom op" if why == op else why)


def _of_vx(log: SearchableLog) -> Iterator[OpRefusal]:
    for hit in islice(log.find(_VX_UNKNOWN_OP), _MOST):
        code = int(hit.groups["code"])
        yield OpRefusal((ANY_CUSTOM_OP if code == CUSTOM else builtin_name(code),), _VX_LACKS_IT)
    for hit in islice(log.find(_VX_REASON), _MOST):
        why = hit.groups["why"].strip(" .")
        ops = next((ops for spelling, ops in _VX_SPELLINGS.items() if re.search(spelling, why.lower())), None)
        if ops is not None:
            yield OpRefusal(ops, why)


def _of_others(log: SearchableLog) -> Iterator[OpRefusal]:
    for hit in islice(log.find(_NNAPI), _MOST):
        yield OpRefusal((hit.groups["op"],), hit.groups["why"].strip() or "refused by NNAPI")
    for hit in islice(log.find(_QUALCOMM_COMPILER), _MOST):
        yield OpRefusal((builtin_name(int(hit.groups["code"])),), f"it {hit.groups['why']}")
    for hit in islice(log.find(_QNN_VALIDATION), _MOST):
        yield OpRefusal((), f"QNN's backend rejects {' with error '.join(hit.groups.values())}")
