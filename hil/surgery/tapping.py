"""Copies of a whole model that show its inner tensors.

Every node keeps its number, so `exclude_nodes`, the placement and a delegate's log mean the same as for the original.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from hil.model import EntryPoint, Model
from hil.protocol.files import Blob
from hil.surgery.tables import ModelCopy, changed, file_of, tables_of


def tapped(model: Model, entry: EntryPoint, tensors: Iterable[int]) -> ModelCopy:
    """These tensors become outputs too, after the model's own."""
    own = [tensor.index for tensor in entry.outputs]
    added = [index for index in dict.fromkeys(tensors) if index not in own]
    graph = tables_of(model).subgraphs[entry.subgraph]
    return ModelCopy(_with_graph(model, entry, graph, (), added), (), (*own, *added), range(len(graph.operators or ())))


def isolated(model: Model, entry: EntryPoint, nodes: Collection[int], shapes: Mapping[int, Sequence[int]]) -> ModelCopy:
    """Cuts the wires of these nodes: each reads from new inputs, and writes to outputs that no other node reads.

    Only the tensors in `shapes` are cut. An output of the original keeps its other readers, since some delegates go
    wrong on exactly that.
    """
    graph, table = model.subgraphs[entry.subgraph], tables_of(model).subgraphs[entry.subgraph]
    own = [tensor.index for tensor in entry.outputs]
    written = [index for node in sorted(nodes) for index in graph.operators[node].outputs]
    twins: dict[int, int] = {}
    operators = []
    for op, op_table in zip(graph.operators, table.operators, strict=True):
        cut = [at for at in op.inputs if at in shapes and (op.index in nodes or (at in written and at not in own))]
        for index in cut:
            twins.setdefault(index, len(graph.tensors) + len(twins))
        operators.append(changed(op_table, inputs=[twins[at] if at in cut else at for at in op.inputs]))
    # Delegates refuse a node whose result goes nowhere.
    still_read = {index for op in operators for index in op.inputs}
    dead_ends = [index for index in twins if index not in still_read]
    added = [index for index in dict.fromkeys((*written, *dead_ends)) if index not in own]
    tensors = [*table.tensors, *(twin_of(table.tensors[index], index, shapes[index]) for index in twins)]
    file = _with_graph(model, entry, changed(table, tensors=tensors, operators=operators), [*twins.values()], added)
    return ModelCopy(file, tuple(twins), (*own, *added), range(len(operators)))


def twin_of(tensor: Any, index: int, shape: Sequence[int]) -> Any:
    """An input that stands for a computed tensor."""
    return changed(tensor, name=f"twin of tensor {index}", shape=list(shape), shapeSignature=None, buffer=0)


def _with_graph(model: Model, entry: EntryPoint, graph: Any, inputs: Sequence[int], outputs: Sequence[int]) -> Blob:
    """Adds inputs and outputs to the graph, and to its signatures, which LiteRT goes by."""

    def named(indices: Sequence[int]) -> list[Any]:
        return [changed(schema.TensorMapT(), name=f"tensor {index}", tensorIndex=index) for index in indices]

    tables, before = tables_of(model), model.subgraphs[entry.subgraph]
    subgraphs = list(tables.subgraphs)
    new_outputs = [index for index in outputs if index not in before.outputs]
    subgraphs[entry.subgraph] = changed(
        graph, inputs=[*before.inputs, *inputs], outputs=[*before.outputs, *new_outputs]
    )
    signatures = [
        changed(each, inputs=[*(each.inputs or ()), *named(inputs)], outputs=[*(each.outputs or ()), *named(outputs)])
        if each.subgraphIndex == entry.subgraph
        else each
        for each in tables.signatureDefs or ()
    ]
    return file_of(changed(tables, subgraphs=subgraphs, signatureDefs=signatures), os.path.basename(model.name))
