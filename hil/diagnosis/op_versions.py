"""The TensorFlow release that first had each version of an op, as its converter records it in models."""

import re

from hil.protocol.evidence import EngineInfo

# By the minor number of release 2.N. What 2.6 already had is left out: no supported board is older.
_FIRST_IN = {
    7: "CAST:2 DEQUANTIZE:5 QUANTIZE:3",
    8: "BUCKETIZE:1 CAST:3 MULTINOMIAL:1 RANDOM_STANDARD_NORMAL:1 RANDOM_UNIFORM:1 TILE:3 WHERE:2",
    9: "ARG_MAX:3 ARG_MIN:3 CAST:4 CONV_2D:6 DYNAMIC_UPDATE_SLICE:1 GELU:1 GELU:2",
    10: "ATAN2:1 RELU_0_TO_1:1 UNSORTED_SEGMENT_MAX:1 UNSORTED_SEGMENT_PROD:1 UNSORTED_SEGMENT_SUM:1",
    11: "CONV_2D:7 DEPTHWISE_CONV_2D:7 FULLY_CONNECTED:10 MUL:6 SIGN:1 UNSORTED_SEGMENT_MIN:1",
    12: (
        "ABS:5 BATCH_TO_SPACE_ND:4 CAST:5 EXP:2 FILL:4 MIRROR_PAD:3 SELECT:3 SELECT:4 SELECT_V2:2 SIGN:2 "
        "SPACE_TO_BATCH_ND:4 TRANSPOSE:6 UNIDIRECTIONAL_SEQUENCE_LSTM:4"
    ),
    13: (
        "ADD:5 BITCAST:1 BITWISE_XOR:1 EQUAL:4 FLOOR_DIV:3 FLOOR_MOD:2 GATHER:6 GATHER_ND:4 GREATER_EQUAL:3 "
        "LESS:3 MUL:7 PACK:4 RIGHT_SHIFT:1 TOPK_V2:3 TRANSPOSE_CONV:4"
    ),
    14: "CONCATENATION:4 RANGE:2 SLICE:6 STRIDED_SLICE:7 STRIDED_SLICE:8 TRANSPOSE:7",
    15: (
        "CAST:6 CONV_2D:8 DILATE:1 FULLY_CONNECTED:11 GATHER:7 LOG:2 REDUCE_WINDOW:1 RSQRT:3 "
        "STABLEHLO_RNG_BIT_GENERATOR:1 STABLEHLO_SCATTER:1 TRANSPOSE_CONV:5"
    ),
    16: (
        "GATHER_ND:5 STABLEHLO_ADD:1 STABLEHLO_GATHER:1 STABLEHLO_MAXIMUM:1 STABLEHLO_MINIMUM:1 "
        "STABLEHLO_MULTIPLY:1 STABLEHLO_PAD:1 STABLEHLO_REDUCE_WINDOW:1"
    ),
    17: (
        "CAST:7 DYNAMIC_UPDATE_SLICE:2 FULLY_CONNECTED:12 STABLEHLO_AND:1 STABLEHLO_CASE:1 STABLEHLO_CBRT:1 "
        "STABLEHLO_COMPOSITE:1 STABLEHLO_SHIFT_LEFT:1"
    ),
    18: "DEQUANTIZE:6 EMBEDDING_LOOKUP:4 FULLY_CONNECTED:13",
    19: "DYNAMIC_UPDATE_SLICE:3",
    20: "DYNAMIC_UPDATE_SLICE:4 PAD:5 PADV2:5",
    21: (
        "CAST:8 CONCATENATION:5 DEQUANTIZE:7 DYNAMIC_UPDATE_SLICE:5 EMBEDDING_LOOKUP:5 EQUAL:5 "
        "FULLY_CONNECTED:14 NOT_EQUAL:4 QUANTIZE:4 QUANTIZE:5 QUANTIZE:6 SLICE:7 SQRT:2"
    ),
    22: "DEQUANTIZE:8 DYNAMIC_UPDATE_SLICE:6 TRANSPOSE:8 UNPACK:5",
    23: (
        "ADD:6 BROADCAST_TO:4 CAST:9 CONCATENATION:6 CONCATENATION:7 COS:2 DEQUANTIZE:9 FILL:5 GATHER:8 "
        "GATHER_ND:6 GELU:3 MUL:8 PACK:5 PAD:6 PADV2:6 REVERSE_V2:4 SIN:2 SLICE:8 SOFTMAX:4 SPLIT:5 SPLIT_V:3 "
        "TRANSPOSE:9 UNPACK:6"
    ),
}
_OLDEST = 6
BLOCKWISE_FROM = 20  # no op version marks it: earlier releases take such weights for ordinary ones
_MINORS = {
    (name, int(version)): minor
    for minor, listed in _FIRST_IN.items()
    for name, version in (each.split(":") for each in listed.split())
}


def first_release(op: str, version: int) -> str | None:
    """None when every supported release has it, or when the op is not known."""
    return f"2.{_MINORS[op, version]}" if (op, version) in _MINORS else None


def is_too_new(op: str, version: int, runtime_version: str | None) -> bool:
    """False unless certain."""
    return is_before(_MINORS.get((op, version), 0), runtime_version)


def is_before(minor: int, runtime_version: str | None) -> bool:
    release = re.match(r"2\.(\d{1,3})\b", runtime_version or "")
    return release is not None and _OLDEST <= int(release[1]) < minor


def tensorflow_version(engine: EngineInfo | None) -> str | None:
    """LiteRT counts from 1.0 again, or states the version that it forked from, so its numbers say nothing here."""
    is_litert = engine and (engine.kind == "litert" or engine.newer_than_version or "litert" in engine.library.lower())
    return engine.version if engine and not is_litert else None
