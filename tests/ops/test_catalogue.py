"""Each probe is a legal model that can fail, and the plain kernels compute it rightly."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from hil.ops.catalogue import building, probes
from hil.ops.catalogue.plain import run_plain
from hil.ops.catalogue.rows import builtins, rows_of
from hil.surgery.graph import DraftGraph, serialize


@pytest.fixture(scope="module")
def results():
    """Each probe with its graph, its inputs and what the plain kernels give."""
    return [(probe, *built, run_plain(*built)) for probe in probes() for built in [probe.build()]]


def tensors_of(graph):
    return list(dict.fromkeys(tensor for op in graph.ops for tensor in (*op.inputs, *op.outputs) if tensor))


def real(values, tensor):
    if tensor.scale is None:
        return values
    scales = tensor.scales.reshape([-1 if axis == tensor.axis else 1 for axis in range(values.ndim)])
    return np.asarray((values.astype(np.float64) - tensor.zero_point) * scales, np.float32)


def float_twin(graph, inputs):
    """It has the very values that the quantised graph holds."""
    twins = {None: None}
    for tensor in tensors_of(graph):
        data = None if tensor.data is None else real(tensor.data, tensor)
        twins[tensor] = tensor if tensor.scale is None else replace(tensor, dtype="float32", scale=None, data=data)
    twin = DraftGraph(inputs=[twins[each] for each in graph.inputs], outputs=[twins[each] for each in graph.outputs])
    for op in graph.ops:
        reads, writes = [twins[each] for each in op.inputs], [twins[each] for each in op.outputs]
        if op.name in ("QUANTIZE", "DEQUANTIZE"):
            twin.op("MAXIMUM", reads * 2, writes)
        else:
            twin.op(op.name, reads, writes, op.options, op.version)
    return twin, [real(values, tensor) for values, tensor in zip(inputs, graph.inputs, strict=True)]


def one(dtype, **group):
    (row,) = rows_of(group)
    return building.build(row, dtype)


def test_it_covers_many_ops_in_each_type():
    types = Counter(probe.dtype for probe in probes())
    assert len(probes()) >= 1400
    assert {probe.op for probe in probes() if "+" not in probe.op} == builtins().keys()
    assert len(builtins()) >= 80
    assert types.keys() == {"float32", "int8", "uint8", "int16", "int32", "bool"}
    assert min(types[dtype] for dtype in ("float32", "int8", "uint8", "int16")) >= 100


def test_no_two_have_one_name():
    assert [probe for probe, count in Counter(probes()).items() if count > 1 or not probe.description] == []


def test_each_is_what_its_name_says(results):
    for probe, graph, inputs, outputs in results:
        assert "+".join(op.name for op in graph.ops) == probe.op
        assert probe.dtype in {tensor.dtype for tensor in tensors_of(graph)} or "from int64" in probe.description
        declared = [(tensor.dtype, tensor.shape) for tensor in (*graph.inputs, *graph.outputs)]
        assert [(values.dtype.name, values.shape) for values in (*inputs, *outputs)] == declared, probe


def test_each_builds_the_same_bytes_in_any_order_and_shares_nothing(results):
    building._sketch.cache_clear()
    for probe, graph, inputs, _ in reversed(results):
        again = probe.build()
        assert serialize(again.graph) == serialize(graph), probe
        assert [each.tobytes() for each in again.inputs] == [each.tobytes() for each in inputs], probe
        assert set(tensors_of(again.graph)).isdisjoint(tensors_of(probe.build().graph)), probe


def test_most_are_small(results):
    sizes = [sum(each.nbytes for each in (*inputs, *outputs)) for _, _, inputs, outputs in results]
    assert np.percentile(sizes, 95) < 20_000
    assert max(sizes) < 100_000


def flaw(probe, tensor, values):
    if not np.isfinite(values).all():
        return "is not finite"
    counts = np.unique(values, return_counts=True)[1]
    is_a_choice = tensor.dtype == "bool" or probe.op in ("CAST", "ONE_HOT")
    if values.size == 1:
        return None if values.item() else "is zero"
    if len(counts) < (2 if is_a_choice else 3):
        return "does not vary"
    if counts.max() > (0.9 if is_a_choice or "SOFTMAX" in probe.op else 0.75) * values.size:
        return "is mostly one value"
    if tensor.scale is None:
        return None
    limits = np.iinfo(tensor.dtype)
    at_an_end = np.isin(values, (limits.min, limits.max)) & (values != tensor.zero_point)
    clamps = any(word in probe.op + probe.description for word in ("RELU6", "_TO_1", "-6 to 6"))
    if at_an_end.sum() > max(2, (0.75 if clamps else 0.2) * values.size):
        return "saturates"
    return "spans few steps" if np.ptp(values.astype(int)) < 16 else None


def test_each_can_fail(results):
    flaws = [
        f"{probe} {found}"
        for probe, graph, _, outputs in results
        for tensor, values in zip(graph.outputs, outputs, strict=True)
        if (found := flaw(probe, tensor, values))
    ]
    assert not flaws, "\n".join(flaws)


def test_quantised_results_agree_with_float(results):
    """A plain kernel that is wrong itself would put the blame on the board."""
    wrong, compared = [], 0
    for probe, graph, inputs, outputs in results:
        if all(tensor.scale is None for tensor in tensors_of(graph)):
            continue
        compared += 1
        for tensor, got, expected in zip(graph.outputs, outputs, run_plain(*float_twin(graph, inputs)), strict=True):
            error = np.abs(real(got, tensor).astype(float) - expected).max()
            if tensor.scale is None:
                limit = 0.02 * np.abs(expected).max() if tensor.dtype == "float32" else 0
            else:
                # Rounding adds up along a pattern. The int16 kernels use tables that are good to about 11 bits.
                limit = tensor.scale * (32 if tensor.dtype == "int16" else 1.5) * len(graph.ops)
            if error > limit:
                wrong.append(f"{probe} is off by {error:.3g}, and may be by {limit:.3g}")
    assert compared > 800
    assert not wrong, "\n".join(wrong)


def test_rows_are_crossed_with_axes_and_put_into_words():
    group = {"op": "CONV_2D", "types": ["int8", "bool"], "filter": [3, 3], "cross": {"stride": [1, [2, 1]]}}
    rows = rows_of({**group, "rows": [{"channels": [17, 8], "activation": "RELU6"}, {"op": "MAX_POOL_2D"}]})
    assert [(row.op, row.types, row.description) for row in rows] == [
        ("CONV_2D", ("int8",), "3x3 filter, stride 1, 17 to 8 channels, RELU6"),
        ("CONV_2D", ("int8",), "3x3 filter, stride 2x1, 17 to 8 channels, RELU6"),
        ("MAX_POOL_2D", ("int8",), "3x3 filter, stride 1"),
        ("MAX_POOL_2D", ("int8",), "3x3 filter, stride 2x1"),
    ]


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"op": "ADD", "shap": [3]}, "no words for .'shap'"),
        ({"op": "ADD+MUL", "steps": [{}, {"secnd": "constant"}]}, "no words for .'secnd'"),
        ({"op": "SIN", "types": ["int8"]}, "SIN has none of the types"),
    ],
)
def test_a_mistake_in_a_row_is_named(group, message):
    with pytest.raises(ValueError, match=message):
        list(rows_of(group))


@pytest.mark.parametrize(
    ("dtype", "version", "weight_type", "scales", "bias_type"),
    [("int8", 3, "int8", 6, "int32"), ("uint8", 1, "uint8", 1, "int32"), ("int16", 4, "int8", 6, "int64")],
)
def test_a_convolution_is_quantised_as_the_converter_does(dtype, version, weight_type, scales, bias_type):
    (op,) = one(dtype, op="CONV_2D", filter=[3, 3], map=[4, 4], channels=[4, 6]).graph.ops
    data, weights, bias = op.inputs
    assert (op.version, weights.dtype, len(set(weights.scales)), bias.dtype) == (
        version,
        weight_type,
        scales,
        bias_type,
    )
    assert bias.scales == pytest.approx(data.scales * weights.scales)
    assert (data.zero_point == 0) == (dtype == "int16")


@pytest.mark.parametrize(
    ("group", "version"),
    [
        ({"op": "DEPTHWISE_CONV_2D", "filter": 3}, 1),
        ({"op": "DEPTHWISE_CONV_2D", "filter": 3, "dilation": 2}, 2),
        ({"op": "TRANSPOSE_CONV", "filter": 3, "channels": [4, 4], "bias": True}, 3),
        ({"op": "TRANSPOSE_CONV", "filter": 3, "channels": [4, 4], "bias": True, "activation": "RELU"}, 4),
        ({"op": "TRANSPOSE", "shape": [1, 2, 3, 4, 5], "order": [4, 3, 2, 1, 0]}, 4),
    ],
)
def test_a_newer_option_raises_the_version(group, version):
    assert one("float32", **{"shape": [1, 5, 5, 4], **group}).graph.ops[0].version == version


def test_ops_that_only_move_values_keep_one_scale(results):
    moved = [
        (probe, {(tensor.scale, tensor.zero_point) for tensor in tensors_of(graph) if tensor.scale})
        for probe, graph, _, _ in results
        if probe.op in ("CONCATENATION", "PADV2", "SPLIT", "MAX_POOL_2D") and probe.dtype == "int8"
    ]
    assert moved
    assert [probe for probe, scales in moved if len(scales) != 1] == []


def test_no_tie_decides_a_position(results):
    """Another choice among equal values would be as right, also after they are rounded to float16."""
    ranked = [each for each in results if each[0].op in ("ARG_MAX", "ARG_MIN", "TOPK_V2")]
    assert ranked
    for probe, graph, (values,), _ in ranked:
        axis = -1 if probe.op == "TOPK_V2" else int(graph.ops[0].inputs[1].data)
        ordered = np.sort(np.moveaxis(values.astype(np.float16), axis, 0), 0)
        contested = {"ARG_MAX": ordered[-2:], "ARG_MIN": ordered[:2], "TOPK_V2": ordered}[probe.op]
        assert np.diff(contested, axis=0).all(), probe


def test_a_fused_activation_changes_the_result_at_each_of_its_limits(results):
    """Otherwise a delegate that drops the activation would pass."""
    limits = {1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}
    idle, fused = [], 0
    for probe, graph, inputs, outputs in results:
        kind = getattr(graph.ops[0].options, "fusedActivationFunction", 0)
        if kind and probe.dtype == "float32" and len(graph.ops) == 1:
            fused += 1
            bare = probe.build().graph
            bare.ops[0].options.fusedActivationFunction = 0
            (free,) = run_plain(bare, inputs)
            low, high = limits[kind]
            np.testing.assert_allclose(outputs[0], free.clip(low, high), atol=1e-5, err_msg=str(probe))
            if free.min() > low - 0.1 or free.max() < high + 0.1 < np.inf:
                idle.append(f"{probe} spans only {free.min():.2f} to {free.max():.2f}")
    assert fused > 20
    assert not idle, "\n".join(idle)
