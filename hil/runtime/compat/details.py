"""The details of a tensor or an op, as tflite_runtime words them."""

from typing import Any

import numpy as np

from hil.model import Operator
from hil.runtime import abi
from hil.runtime.arrays import NumpyArray, numpy_dtype
from hil.runtime.graph import LiveTensor

_DENSE = 0


def details(tensor: LiveTensor) -> dict[str, Any]:
    struct = tensor.struct
    return {
        "name": tensor.name,
        "index": tensor.index,
        "shape": _ints(struct.dims),
        "shape_signature": np.array(shape_signature(tensor), np.int32),
        "dtype": np.object_ if tensor.dtype in ("resource", "variant") else numpy_dtype(tensor).type,
        "quantization": (struct.scale, struct.zero_point),
        "quantization_parameters": _quantization(struct.quantization),
        "sparsity_parameters": _sparsity(abi.TfLiteSparsity.from_address(struct.sparsity)) if struct.sparsity else {},
    }


def op_details(op: Operator) -> dict[str, Any]:
    inputs, outputs = (np.array(tensors, np.int32) for tensors in (op.inputs, op.outputs))
    return {"index": op.index, "op_name": op.name, "inputs": inputs, "outputs": outputs}


def shape_signature(tensor: LiveTensor) -> tuple[int, ...]:
    return abi.read_ints(tensor.struct.dims_signature) or tensor.shape


def _ints(address: int) -> NumpyArray:
    return np.array(abi.read_ints(address), np.int32)


def _quantization(quantization: abi.TfLiteQuantization) -> dict[str, Any]:
    affine = abi.TfLiteAffineQuantization()
    if quantization.type == abi.QUANTIZATION_AFFINE and quantization.params:
        affine = abi.TfLiteAffineQuantization.from_address(quantization.params)
    scales, zero_points = np.array(abi.read_floats(affine.scale), np.float32), _ints(affine.zero_point)
    if len(zero_points) == 1:  # newer versions keep equal zero points once
        zero_points = zero_points.repeat(len(scales))
    return {"scales": scales, "zero_points": zero_points, "quantized_dimension": affine.quantized_dimension}


def _sparsity(sparsity: abi.TfLiteSparsity) -> dict[str, Any]:
    dimensions = (abi.TfLiteDimensionMetadata * sparsity.dim_metadata_size).from_address(sparsity.dim_metadata)
    return {
        "traversal_order": _ints(sparsity.traversal_order),
        "block_map": _ints(sparsity.block_map),
        "dim_metadata": [
            {"format": each.format, "dense_size": each.dense_size}
            if each.format == _DENSE
            else {
                "format": each.format,
                "array_segments": _ints(each.array_segments),
                "array_indices": _ints(each.array_indices),
            }
            for each in dimensions
        ],
    }
