"""Makes a copy of a model without the names and metadata that its author gave it."""

from typing import Any

from ai_edge_litert import schema_py_generated as schema

from hil.surgery.tables import changed


def nameless(tables: Any) -> Any:
    """Tensors are named by their numbers, since compilers need to tell them apart. Custom ops keep their names."""
    variables: dict[tuple[Any, Any], int] = {}

    def operator(op: Any) -> Any:
        options = op.builtinOptions
        if isinstance(options, schema.VarHandleOptionsT):
            number = variables.setdefault((options.container, options.sharedName), len(variables))
            options = changed(options, container="", sharedName=f"v{number}")
        return changed(op, builtinOptions=options, debugMetadataIndex=-1)

    graphs = [
        changed(
            schema.SubGraphT(),
            tensors=[_tensor(tensor, f"t{index}") for index, tensor in enumerate(graph.tensors)],
            operators=list(map(operator, graph.operators or ())),
            inputs=graph.inputs,
            outputs=graph.outputs,
        )
        for graph in tables.subgraphs
    ]
    used = {tensor.buffer for graph in graphs for tensor in graph.tensors}  # The others hold metadata.
    buffers = [each if index in used else schema.BufferT() for index, each in enumerate(tables.buffers)]
    return changed(
        schema.ModelT(), version=tables.version, operatorCodes=tables.operatorCodes, subgraphs=graphs, buffers=buffers
    )


def _tensor(tensor: Any, name: str) -> Any:
    """No kernel reads the range that calibration recorded."""
    quantisation = tensor.quantization and changed(tensor.quantization, min=None, max=None)
    return changed(tensor, name=name, quantization=quantisation)
