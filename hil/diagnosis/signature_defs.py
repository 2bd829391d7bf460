"""Signatures that no longer describe their graph."""

from collections.abc import Iterator

from hil.diagnosis.cause import Cause
from hil.model import Model, SignatureDef
from hil.protocol.job import Job

_SHOWN = 6


def stale_signatures(model: Model, subgraph: int | None = None) -> Iterator[Cause]:
    """A tool that adds QUANTIZE nodes at a graph's ends may leave the signature on the tensors that were there."""
    for signature in model.signatures:
        if subgraph in (None, signature.subgraph) and (lines := tuple(_stray_tensors(model, signature))):
            message = (
                f"The signature '{signature.key}' names tensors that are not the graph's inputs and outputs. "
                "LiteRT's CompiledModel crashes on that, and a signature runner uses the wrong tensors."
            )
            remedy = "Convert the model again with a current converter."
            if signature.subgraph == 0:
                remedy += " Until then, it runs with `engine: tflite` and no `signature`."
            yield Cause("bad-model", message, remedy, lines[:_SHOWN])


def stale_for(job: Job, model: Model) -> tuple[Cause, ...]:
    """TFLite's interpreter runs the main graph without a look at its signature."""
    if job.engine != "litert" and job.signature is None:
        return ()
    graphs = (each.subgraph for each in model.signatures if each.key == job.signature)
    return tuple(stale_signatures(model, next(graphs, 0)))


def _stray_tensors(model: Model, signature: SignatureDef) -> Iterator[str]:
    graph = model.subgraphs[signature.subgraph]
    for side, named, own in (("input", signature.inputs, graph.inputs), ("output", signature.outputs, graph.outputs)):
        for name, tensor in named.items():
            if tensor.index not in own:
                yield f"its {side} '{name}' is tensor {tensor.index} ({tensor.name}), which is no {side} of the graph"
