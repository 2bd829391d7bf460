"""Real models run, or fail in TFLite's own words."""

import re

import pytest

from hil.model.dtypes import byte_size
from tests.runtime.jobs import XNNPACK, make_job

UNRESOLVED = "Encountered unresolved custom op: "
EVERYWHERE = {
    "ds_cnn_s_neutron_mcxn": UNRESOLVED + "NeutronGraph",
    "flex_multi_add": "Select TensorFlow op",
    "mediapipe_selfie_segmentation": UNRESOLVED + "Convolution2DTransposeBias",
    "mobilenet_v1_025_128_edgetpu": UNRESOLVED + "edgetpu-custom-op",
    "mobilenet_v1_025_128_neutron_mcxn": UNRESOLVED + "NeutronGraph",
    "person_detect_int8": r"quantized_dimension must be in range \[0, 1\). Was 3.\nTensor 33",
    "qnn_precompiled_sm8650": UNRESOLVED + "DISPATCH_OP",
}
BEFORE_LITERT = {
    "int4_blockwise_fc": "cannot read the block-wise quantisation",  # by themselves they give zeros, or crash
    "int16_einsum": "batch_matmul.cc",
    "offset_buffers_group_norm": "Op builtin_code out of range|Didn't find op for builtin opcode 'STABLEHLO_COMPOSITE'",
}
FAILURES = {
    "ai-edge-litert": EVERYWHERE,
    "2.17.1": EVERYWHERE | BEFORE_LITERT,
    "2.9.0": EVERYWHERE | BEFORE_LITERT | {"int4_blockwise_fc": "Unsupported data type 17"},
    "tflite-runtime": EVERYWHERE | BEFORE_LITERT,
}
RESHAPE = {
    "dynamic_runtime_shapes": "^XNNPack delegate failed to reshape runtime",
    "mediapipe_selfie_segmentation": None,
}
STATIC = "only supports static-sized tensors"
WITH_XNNPACK = {
    "ai-edge-litert": RESHAPE,
    "2.17.1": RESHAPE,
    "2.9.0": {"dynamic_runtime_shapes": STATIC, "string_gather": STATIC},
    "tflite-runtime": {},
}


@pytest.mark.parametrize("chain", [(), (XNNPACK,)], ids=["plain", "xnnpack"])
def test_every_model_runs_or_fails_with_tflites_own_message(any_tflite, public_models, chain):
    failures = FAILURES[any_tflite.name] | (WITH_XNNPACK[any_tflite.name] if chain else {})
    paths = sorted(public_models.glob("*.tflite"))
    assert {path.stem for path in paths} > set(failures)
    for path in paths:
        evidence = any_tflite.run(make_job(path, *chain, samples=1))
        if expected := failures.get(path.stem):
            assert re.search(expected, evidence.error), (path.name, evidence)
            assert bool(evidence.unresolved_ops) == expected.startswith((UNRESOLVED, "Select")), path.name
            continue
        assert (evidence.status, evidence.unresolved_ops) == ("ok", ()), (path.name, evidence.error)
        for output in evidence.outputs[0]:
            assert output.dtype == "string" or len(output.data) == byte_size(output.dtype, output.shape), path.name
        for placement in (evidence.placement, *evidence.placement.subgraphs):
            placed = [node for each in placement.delegates for node in each.node_indices]
            placed += [each.node for each in placement.undelegated]
            assert sorted(placed) == list(range(placement.total_nodes)), path.name
