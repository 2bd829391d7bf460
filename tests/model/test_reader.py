import os
import struct
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.models import model_path
from fixtures.models.catalog import MODELS
from hil.model import Model, ModelError, NeutronStamp, dtypes, ops
from hil.surgery.graph import DraftGraph, options, serialize
from hil.surgery.tables import pack, unpack

GOOD = model_path("detector_neutron").read_bytes()


def listed(values):
    return () if values is None else tuple(np.asarray(values).tolist())


def assert_same_as_the_schema_reads(path):
    model, theirs = Model.open(path), unpack(path.read_bytes())
    assert model.description == (theirs.description or b"").decode()
    assert [each.key for each in model.signatures] == [
        each.signatureKey.decode() for each in theirs.signatureDefs or ()
    ]
    for graph, their_graph in zip(model.subgraphs, theirs.subgraphs, strict=True):
        assert (graph.inputs, graph.outputs) == (listed(their_graph.inputs), listed(their_graph.outputs))
        for op, their_op in zip(graph.operators, their_graph.operators, strict=True):
            code = theirs.operatorCodes[their_op.opcodeIndex]
            number = max(code.builtinCode, code.deprecatedBuiltinCode)
            assert (op.builtin_code, op.version, op.custom) == (number, code.version, bool(code.customCode))
            assert (
                op.name == code.customCode.decode() if op.custom else getattr(schema.BuiltinOperator, op.name) == number
            )
            assert (op.inputs, op.outputs) == (listed(their_op.inputs), listed(their_op.outputs))
            assert op.custom_options == bytes(listed(their_op.customOptions))
        for tensor, their in zip(graph.tensors, their_graph.tensors, strict=True):
            quantization = their.quantization or schema.QuantizationParametersT()
            assert (tensor.name, tensor.shape) == ((their.name or b"").decode(), listed(their.shape))
            assert getattr(schema.TensorType, tensor.dtype.upper()) == their.type
            assert tensor.shape_signature == (listed(their.shapeSignature) or tensor.shape)
            assert (tensor.scales, tensor.zero_points) == (listed(quantization.scale), listed(quantization.zeroPoint))
            assert (tensor.quantized_dimension, tensor.is_variable) == (
                quantization.quantizedDimension,
                their.isVariable,
            )
            buffer = theirs.buffers[their.buffer]
            inside = b"" if buffer.data is None else buffer.data.tobytes()
            assert model.constant(tensor) == (inside or model.data[buffer.offset : buffer.offset + buffer.size] or None)
            assert tensor.is_constant == (model.constant(tensor) is not None)


@pytest.mark.parametrize("name", MODELS)
def test_own_models_read_as_with_the_generated_schema(name):
    assert_same_as_the_schema_reads(model_path(name))


def test_public_models_read_as_with_the_generated_schema(public_models):
    files = sorted(public_models.glob("*.tflite"))
    assert files
    for file in files:
        assert_same_as_the_schema_reads(file)


def test_what_is_special_in_public_models(public_models):
    def model(name):
        return Model.open(public_models / f"{name}.tflite")

    assert model("ds_cnn_s_neutron_mcxn").converter == NeutronStamp("1.2.0+0X1c933f1b", "NXP MCX N94x MCU")
    assert model("while_nested").reachable() == (0, 1, 2, 3, 4)
    assert model("offset_buffers_group_norm").reachable() == (0, 1)
    assert model("multi_signature_add_sub").entry("sub").subgraph == 1
    assert (model("stateful_dtln").is_stateful, model("kws_int8").is_stateful) == (True, False)
    assert any(tensor.block_size for tensor in model("int4_blockwise_fc").subgraphs[0].tensors)


def test_names_and_codes_are_those_of_the_schema():
    assert all(getattr(schema.BuiltinOperator, name) == code for name, code in ops.BUILTIN_CODES.items())
    assert all(getattr(schema.TensorType, name.upper()) == code for name, code in dtypes.SCHEMA_CODES.items())
    assert (ops.builtin_name(9999), ops.builtin_name(-1), dtypes.from_c(99)) == ("BUILTIN_9999", "BUILTIN_-1", "type99")
    assert [dtypes.byte_size(name, (3, 3)) for name in ("float16", "int4", "string")] == [18, 5, None]
    assert [dtypes.item_size(name) for name in ("int64", "int4", "string")] == [8, None, None]


def test_the_converter_of_a_current_file():
    assert Model.from_bytes(GOOD).converter == NeutronStamp("3.0.1+0Xd5d7918e", "imx95")
    assert Model.open(model_path("detector")).converter is None


def test_constant_producers_are_the_nodes_that_unpack_weights():
    graph = Model.open(model_path("classifier_float16")).subgraphs[0]
    assert [op.name for op in graph.operators[:3]] == ["DEQUANTIZE", "DEQUANTIZE", "CONV_2D"]
    assert graph.constant_producers([2]) == {0, 1}
    detector = Model.open(model_path("detector")).subgraphs[0]
    assert detector.constant_producers(range(len(detector.operators))) == set()  # it dequantises activations only


def test_an_entry_by_signature():
    first, second = DraftGraph(signature="a"), DraftGraph(signature="b")
    for graph, op in ((first, "ABS"), (second, "NEG")):
        graph.op(op, [graph.input(f"x_{op}", "float32", (1,))], [graph.output("y", "float32", (1,))])
    model = Model.from_bytes(serialize(first, second))
    assert (model.entry().input_names, model.entry("b").input_names) == (("x_ABS",), ("x_NEG",))
    with pytest.raises(ModelError, match=r"no signature 'c'. Choose from: a, b"):
        model.entry("c")


def test_subgraphs_that_call_each_other_are_reached_once():
    graphs = [DraftGraph(), DraftGraph(), DraftGraph()]
    for graph, called in zip(graphs, (2, 1, 0), strict=True):
        graph.op("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=called))
    assert Model.from_bytes(serialize(*graphs)).reachable(2) == (2, 0)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "is empty"),
        (b"TFL", "not a TFLite model"),
        (b"\x08\x07\x12\x07pytorch" * 9, "not a TFLite model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (GOOD[:8], "truncated or corrupt"),
        (GOOD[: len(GOOD) // 2], "truncated or corrupt"),
        (GOOD[:-16], "truncated or corrupt"),
    ],
    ids=range(9),
)
def test_a_bad_file_gives_one_message_with_its_name(tmp_path, content, expected):
    file = tmp_path / "modèle 1.tflite"
    file.write_bytes(content)
    with pytest.raises(ModelError, match=expected) as raised:
        Model.open(file)
    assert str(file) in str(raised.value)


def test_what_is_not_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, expected in (("absent", "does not exist"), (".", "a folder"), ("pipe", "regular"), ("a\0", "be read")):
        with pytest.raises(ModelError, match=expected):
            Model.open(f"{tmp_path}/{name}")


@pytest.mark.parametrize(("field", "value"), [("opcodeIndex", 77), ("inputs", [5000]), ("outputs", [-2])])
def test_an_index_out_of_range_is_corruption(field, value):
    model = unpack(GOOD)
    setattr(model.subgraphs[0].operators[0], field, value)
    with pytest.raises(ModelError, match="corrupt: it refers to"):
        Model.from_bytes(pack(model)).verified()


def test_a_large_file_is_not_read_into_memory(tmp_path):
    file = tmp_path / "large.tflite"
    file.write_bytes(GOOD)
    os.truncate(file, 1 << 30)
    tracemalloc.start()
    operators = Model.open(file).subgraphs[0].operators
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert operators[0].name == "NeutronGraph"
    assert peak < 4 << 20


def test_tables_that_share_data_cannot_multiply_the_work():
    class Shared:
        def __init__(self, table):
            self.table, self.offset = table, None

        def Pack(self, builder):
            self.offset = self.offset or self.table.Pack(builder)
            return self.offset

    model = unpack(GOOD)
    graph = model.subgraphs[0]
    graph.tensors[0].quantization.scale = np.ones(5000, np.float32)
    graph.tensors = [Shared(graph.tensors[0])] * 5000
    model.subgraphs = [Shared(graph)] * 5000  # 125 billion scales in 100 kB
    with pytest.raises(ModelError, match="more than a model of its size can hold"):
        Model.from_bytes(pack(model)).verified()


SMALL = model_path("healthy_neutron").read_bytes()
WORDS = st.sampled_from([0, 1, 4, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFC, 0xFFFFFFFF]) | st.integers(0, len(SMALL))


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, len(SMALL) // 2 - 2), WORDS), min_size=1, max_size=6))
def test_any_damage_gives_a_model_or_a_model_error(damage):
    data = bytearray(SMALL)
    for position, word in damage:
        struct.pack_into("<I", data, 2 * position, word)
    try:
        model = Model.from_bytes(data).verified()
    except ModelError:
        return
    graph = model.subgraphs[model.entry().subgraph]
    assert model.reachable()[0] == 0
    assert graph.constant_producers(range(len(graph.operators))) <= set(range(len(graph.operators)))
    assert all(len(model.constant(tensor) or b"") <= len(data) for tensor in graph.tensors)


def test_importing_it_is_cheap():
    program = (
        "import sys, hil.model.archive, hil.model.inline, hil.model.metadata;"
        "print([name for name in ('numpy', 'flatbuffers', 'hil.text') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60).strip() == "[]"
