"""One-off models, each with one thing that goes wrong in the field."""

import numpy as np

from fixtures.models import model_path
from hil.surgery.graph import DraftGraph, options, serialize
from hil.surgery.tables import pack, unpack


def written(folder, data, name="model"):
    path = folder / f"{name}.tflite"
    path.write_bytes(data)
    return path


def with_custom_ops(*names):
    graph = DraftGraph()
    x = graph.input("x", "float32", (1, 4))
    for name in names:
        y = graph.tensor(name, "float32", (1, 4))
        graph.custom(name, [x], [y])
        x = y
    graph.outputs.append(x)
    return serialize(graph)


def with_op(name, version):
    graph = DraftGraph()
    graph.op(name, [graph.input("x", "float32", (1, 4))], [graph.output("y", "float32", (1, 4))], version=version)
    return serialize(graph)


def with_runtime_shape():
    """How many values come out depends on the input."""
    graph = DraftGraph()
    x, doubled = graph.input("x", "float32", (8,)), graph.tensor("doubled", "float32", (8,))
    above = graph.tensor("above", "bool", (8,))
    graph.op("ADD", [x, x], [doubled], options("Add"))
    graph.op("GREATER", [doubled, graph.constant("limit", np.full(8, 0.5, "float32"))], [above])
    places = graph.tensor("places", "int64", (1, 1))
    graph.op("WHERE", [above], [places])
    graph.op("CAST", [places], [graph.output("y", "float32", (1, 1))])
    return serialize(graph)


def changed(name, change):
    model = unpack(model_path(name).read_bytes())
    change(model)
    return pack(model)


def converted_for(target):
    def retarget(model):
        model.description = model.description.replace(b"imx95", target.encode())

    return changed("classifier_neutron", retarget)
