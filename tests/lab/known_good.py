"""Builds the model that health checks run: `python -m tests.lab.known_good`."""

from hil.lab.health.known_good import MODEL, SHAPE
from hil.surgery.graph import DraftGraph, options, serialize


def build():
    graph = DraftGraph()
    terms = [graph.input(name, "int8", SHAPE, scale=1.0) for name in "ab"]
    graph.op("ADD", terms, [graph.output("sum", "int8", SHAPE, scale=1.0)], options("Add"), version=2)
    return serialize(graph, description="tflite-hil health check")


if __name__ == "__main__":
    MODEL.write_bytes(build())
