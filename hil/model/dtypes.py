"""Tensor types. The file's schema and the C API number them differently; names are TFLite's, in lower case."""

import math
from collections.abc import Sequence
from typing import Optional

# name: (schema code, TfLiteType, bits per item or None when that varies)
_TYPES = {
    "float32": (0, 1, 32),
    "float16": (1, 10, 16),
    "int32": (2, 2, 32),
    "uint8": (3, 3, 8),
    "int64": (4, 4, 64),
    "string": (5, 5, None),
    "bool": (6, 6, 8),
    "int16": (7, 7, 16),
    "complex64": (8, 8, 64),
    "int8": (9, 9, 8),
    "float64": (10, 11, 64),
    "complex128": (11, 12, 128),
    "uint64": (12, 13, 64),
    "resource": (13, 14, None),
    "variant": (14, 15, None),
    "uint32": (15, 16, 32),
    "uint16": (16, 17, 16),
    "int4": (17, 18, 4),
    "bfloat16": (18, 19, 16),
    "int2": (19, 20, 2),
    "uint4": (20, 21, 4),
    "float8_e4m3fn": (21, 22, 8),
    "float8_e5m2": (22, 23, 8),
}

SCHEMA_CODES = {name: row[0] for name, row in _TYPES.items()}
C_CODES = {name: row[1] for name, row in _TYPES.items()}
BITS = {name: row[2] for name, row in _TYPES.items() if row[2]}
_FORMATS = {"float16": "e", "float32": "f", "float64": "d", "int8": "b", "int16": "h", "int32": "i", "int64": "q"}
_BY_SCHEMA_CODE = {code: name for name, code in SCHEMA_CODES.items()}
_BY_C_CODE = {code: name for name, code in C_CODES.items()}


def from_schema(code: int) -> str:
    return _BY_SCHEMA_CODE.get(code, f"type{code}")


def from_c(code: int) -> str:
    return _BY_C_CODE.get(code, f"type{code}")


def item_size(dtype: str) -> Optional[int]:
    """Bytes per item. None for strings, handles, unknown types and those packed several to a byte."""
    return BITS.get(dtype, 0) // 8 or None


def byte_size(dtype: str, shape: Sequence[int]) -> Optional[int]:
    """Bytes of a dense tensor. None when the type and shape do not settle it."""
    return (math.prod(shape) * BITS[dtype] + 7) // 8 if dtype in BITS else None


def is_float(dtype: str) -> bool:
    return "float" in dtype


def struct_code(dtype: str) -> str:
    """For the struct module. A type that it lacks is read as bytes."""
    signed = _FORMATS.get(dtype.lstrip("u"), "B")
    return signed.upper() if dtype.startswith("u") else signed
