"""Small models that really run."""

import numpy as np

from hil.inputs import InputsConfig, make_samples
from hil.inputs.arrays import to_array
from hil.model import Model
from hil.surgery.graph import DraftGraph, options, serialize


def taking(*inputs):
    """A model with these inputs, each given as (name, dtype, shape) and perhaps details, and the same outputs."""
    graph = DraftGraph()
    for name, dtype, shape, *details in inputs:
        graph.outputs.append(graph.input(name, dtype, shape, **(details[0] if details else {})))
    return Model.from_bytes(serialize(graph))


def arrays(model, **config):
    """For each input, its samples."""
    samples = make_samples(InputsConfig(**config), model)
    return [[to_array(tensor) for tensor in column] for column in zip(*samples, strict=True)]


def lookup(rows=5):
    """Float ids, cast and gathered along the second axis."""
    graph = DraftGraph()
    ids = graph.tensor("whole", "int32", (1, 20))
    graph.op("CAST", [graph.input("ids", "float32", (1, 20))], [ids])
    table = graph.constant("table", np.arange(30 * rows, dtype="float32").reshape(30, rows))
    graph.op("GATHER", [table, ids], [graph.output("rows", "float32", (30, 1, 20))], options("Gather", axis=1))
    return serialize(graph)


def doubling_loop():
    """while x < 100: x += x. It never ends for an x of zero or less."""
    main, condition, body = DraftGraph(), DraftGraph("condition"), DraftGraph("body")
    loop = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    main.op("WHILE", [main.input("x", "float32", (1,))], [main.output("y", "float32", (1,))], loop)
    limit = condition.constant("limit", np.array([100], "float32"))
    condition.op("LESS", [condition.input("x", "float32", (1,)), limit], [condition.output("go", "bool", (1,))])
    x = body.input("x", "float32", (1,))
    body.op("ADD", [x, x], [body.output("y", "float32", (1,))], options("Add"))
    return serialize(main, condition, body)


def running_sum():
    """Adds each input to a resource variable, and gives the sum so far."""
    main, start = DraftGraph(), DraftGraph("start")
    handles = [graph.tensor("handle", "resource", ()) for graph in (main, start)]
    main.op("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
    for graph, handle in zip((main, start), handles, strict=True):
        graph.op("VAR_HANDLE", [], [handle], options("VarHandle", container="", sharedName="sum"))
    start.op("ASSIGN_VARIABLE", [handles[1], start.constant("zero", np.zeros((1, 8), "float32"))], [])
    before, after = main.tensor("before", "float32", (1, 8)), main.output("sum", "float32", (1, 8))
    main.op("READ_VARIABLE", [handles[0]], [before])
    main.op("ADD", [before, main.input("x", "float32", (1, 8))], [after], options("Add"))
    main.op("ASSIGN_VARIABLE", [handles[0], after], [])
    return serialize(main, start)


def int16_dense():
    graph = DraftGraph()
    weights = np.random.default_rng(0).integers(-127, 128, (8, 16)).astype("int8")
    operands = [
        graph.input("x", "int16", (1, 16), scale=2**-15),
        graph.constant("weights", weights, scale=2**-7),
        graph.constant("bias", np.zeros(8, "int64"), scale=2**-22),
    ]
    result = graph.output("y", "int16", (1, 8), scale=2**-12)
    graph.op("FULLY_CONNECTED", operands, [result], options("FullyConnected"), version=7)
    return serialize(graph)


def int4_dense():
    graph = DraftGraph()
    packed = np.random.default_rng(0).integers(0, 256, 8 * 16 // 2).astype("uint8")
    operands = [
        graph.input("x", "int8", (1, 16), scale=2**-7),
        graph.tensor("weights", "int4", (8, 16), scale=2**-3, data=packed),
        graph.constant("bias", np.zeros(8, "int32"), scale=2**-10),
    ]
    result = graph.output("y", "int8", (1, 8), scale=2**-5)
    graph.op("FULLY_CONNECTED", operands, [result], options("FullyConnected"), version=10)
    return serialize(graph)


def half_precision_ends():
    """float16 in and out."""
    graph = DraftGraph()
    wide, squared = (graph.tensor(name, "float32", (1, 8)) for name in ("wide", "squared"))
    graph.op("CAST", [graph.input("x", "float16", (1, 8))], [wide])
    graph.op("MUL", [wide, wide], [squared], options("Mul"))
    graph.op("CAST", [squared], [graph.output("y", "float16", (1, 8))])
    return serialize(graph)
