"""Small models of the kinds that the fixtures do not have."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from hil.surgery.graph import DraftGraph, options, serialize
from hil.surgery.tables import pack, unpack


def adder(name="main", op="ADD", signature=None, dtype="float32"):
    """y = x + 1 (or another op), for any batch size."""
    graph = DraftGraph(name, signature)
    x = graph.input("x", dtype, (1, 4), shape_signature=(-1, 4))
    y = graph.output("y", dtype, (1, 4), shape_signature=(-1, 4))
    graph.op(op, [x, graph.constant("one", np.ones(4, dtype))], [y], options(op.capitalize()))
    return graph


def add_one():
    return serialize(adder())


def two_signatures():
    return serialize(adder("add", "ADD", "add"), adder("sub", "SUB", "sub"))


def gather_strings():
    graph = DraftGraph()
    words, picks = graph.input("words", "string", (3,)), graph.input("picks", "int32", (2,))
    graph.op("GATHER", [words, picks], [graph.output("picked", "string", (2,))], options("Gather"))
    return serialize(graph)


def dynamic_fill():
    """As many copies of `value` as `count` says, plus one: the size is known only while it runs."""
    graph = DraftGraph()
    count, value = graph.input("count", "int32", (1,)), graph.input("value", "float32", ())
    filled = graph.tensor("filled", "float32", (1,), shape_signature=(-1,))
    graph.op("FILL", [count, value], [filled])
    y = graph.output("y", "float32", (1,), shape_signature=(-1,))
    graph.op("ADD", [filled, graph.constant("one", np.ones(1, "float32"))], [y], options("Add"))
    return serialize(graph)


def running_sum():
    """An RNN whose state is the sum of its inputs."""
    graph = DraftGraph()
    x, y = graph.input("x", "float32", (1, 1)), graph.output("y", "float32", (1, 1))
    weights = [graph.constant(name, np.ones((1, 1), "float32")) for name in ("input", "recurrent")]
    state = graph.tensor("state", "float32", (1, 1), is_variable=True)
    graph.op("RNN", [x, *weights, graph.constant("bias", np.zeros(1, "float32")), state], [y], options("RNN"))
    return serialize(graph)


def count_to_ten(body_op=None):
    """WHILE x < 10: x + 1. Subgraph 3 is never called."""
    main, condition, body, unused = DraftGraph(), DraftGraph("condition"), DraftGraph("body"), DraftGraph("unused")
    x, y = main.input("x", "float32", (1,)), main.output("y", "float32", (1,))
    main.op("WHILE", [x], [y], options("While", condSubgraphIndex=1, bodySubgraphIndex=2))
    ten = condition.constant("ten", np.full(1, 10, "float32"))
    condition.op("LESS", [condition.input("x", "float32", (1,)), ten], [condition.output("more", "bool", (1,))])
    x, y = body.input("x", "float32", (1,)), body.output("y", "float32", (1,))
    if body_op:
        body.custom(body_op, [x], [y])
    else:
        body.op("ADD", [x, body.constant("one", np.ones(1, "float32"))], [y], options("Add"))
    unused.custom("NeverCalled", [unused.input("x", "float32", (1,))], [unused.output("y", "float32", (1,))])
    return serialize(main, condition, body, *([unused] if body_op else []))


def custom_chain(*ops):
    """Each op is a name and its options."""
    graph = DraftGraph()
    tensors = [graph.input("x", "float32", (4,)), *(graph.tensor(f"t{n}", "float32", (4,)) for n in range(len(ops)))]
    for (name, op_options), source, result in zip(ops, tensors, tensors[1:], strict=False):
        graph.custom(name, [source], [result], op_options)
    graph.outputs.append(tensors[-1])
    return serialize(graph)


def dequantize(dtype, **quantization):
    graph = DraftGraph()
    x, y = graph.input("x", dtype, (5,), **quantization), graph.output("y", "float32", (5,))
    graph.op("DEQUANTIZE", [x], [y], version=3)
    return serialize(graph)


def sparse_add():
    """x + [[1, 0], [0, 2]], with the constant stored sparse behind a DENSIFY."""
    graph = DraftGraph()
    x, y = graph.input("x", "float32", (2, 2)), graph.output("y", "float32", (2, 2))
    dense = graph.tensor("dense", "float32", (2, 2))
    graph.op("DENSIFY", [graph.constant("sparse", np.array([1, 2], "float32"))], [dense])
    graph.op("ADD", [x, dense], [y], options("Add"))
    model = unpack(serialize(graph))
    rows, columns = schema.DimensionMetadataT(), schema.DimensionMetadataT()
    rows.denseSize, columns.format = 2, schema.DimensionType.SPARSE_CSR
    columns.arraySegmentsType = columns.arrayIndicesType = schema.SparseIndexVector.Int32Vector
    columns.arraySegments, columns.arrayIndices = schema.Int32VectorT(), schema.Int32VectorT()
    columns.arraySegments.values, columns.arrayIndices.values = [0, 1, 2], [0, 1]
    sparse = next(tensor for tensor in model.subgraphs[0].tensors if tensor.name == b"sparse")
    sparse.shape, sparse.sparsity = [2, 2], schema.SparsityParametersT()
    sparse.sparsity.traversalOrder, sparse.sparsity.dimMetadata = [0, 1], [rows, columns]
    sparse.sparsity.blockMap = []  # the wheels crash without one
    return pack(model)


def add_one_stored_outside():
    """The constant comes after the flatbuffer."""
    model, offset = unpack(add_one()), 1024
    buffer = model.buffers[1]
    constant = buffer.data.tobytes()
    buffer.data, buffer.offset, buffer.size = None, offset, len(constant)
    return pack(model).ljust(offset, b"\0") + constant
