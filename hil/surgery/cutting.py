"""A model of just some nodes of another."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from hil.model import Model, Subgraph
from hil.surgery.tables import ModelCopy, changed, file_of, tables_of
from hil.surgery.tapping import twin_of


def cut_out(
    model: Model,
    subgraph: int,
    nodes: Collection[int],
    shapes: Mapping[int, Sequence[int]],
    results: Sequence[int] | None = None,
) -> ModelCopy:
    """The nodes read the tensors in `shapes` from inputs. The outputs are the tensors in `results`, or else all theirs.

    The nodes that compute their other operands, such as the DEQUANTIZE of their weights, come along.
    """
    graph, tables = model.subgraphs[subgraph], tables_of(model)
    table = tables.subgraphs[subgraph]
    tensors: list[Any] = []
    places: dict[tuple[int, bool], int] = {}

    def place(index: int, is_fed: bool = False) -> int:
        if index >= 0 and (index, is_fed) not in places:
            tensor = table.tensors[index]
            tensor = twin_of(tensor, index, shapes[index]) if is_fed else _with_block_scales(tensor, place)
            places[index, is_fed] = len(tensors)
            tensors.append(tensor)
        return places.get((index, is_fed), -1)

    kept = _with_producers(graph, nodes, shapes)
    operators = [
        changed(
            op,
            inputs=[place(index, index in shapes) for index in graph.operators[node].inputs],
            outputs=list(map(place, graph.operators[node].outputs)),
            intermediates=None if op.intermediates is None else list(map(place, op.intermediates)),
        )
        for node in kept
        for op in [table.operators[node]]
    ]
    fed = [index for index, is_fed in places if is_fed]
    results = results or [index for node in sorted(nodes) for index in graph.operators[node].outputs]
    inputs, outputs = [places[index, True] for index in fed], list(map(place, results))
    main = changed(table, tensors=tensors, operators=operators, inputs=inputs, outputs=outputs)
    called = {each for node in nodes for call in graph.operators[node].calls for each in model.reachable(call)}
    # Control flow names subgraphs by their position, so those that nothing calls leave an empty one in their place.
    others = [tables.subgraphs[at] if at in called else _empty_graph() for at in range(1, max(called, default=0) + 1)]
    return ModelCopy(file_of(_model_of(tables, [main, *others]), "nodes.tflite"), tuple(fed), tuple(results), kept)


def part_of(model: Model, subgraph: int, nodes: Collection[int], computed: Collection[int]) -> ModelCopy:
    """The nodes stay wired to each other. `computed` are the graph's tensors that are no weights."""
    graph = model.subgraphs[subgraph]
    ops = [graph.operators[node] for node in sorted(nodes)]
    made = [index for op in ops for index in op.outputs]
    fed = (index for op in ops for index in op.inputs if index in computed and index not in made)
    read_inside = {index for op in ops for index in op.inputs}
    needed = {*graph.outputs, *(index for op in graph.operators if op.index not in nodes for index in op.inputs)}
    leaving = [index for index in made if index in needed or index not in read_inside]
    return cut_out(model, subgraph, nodes, {index: graph.tensors[index].shape for index in fed}, leaving)


def _with_producers(graph: Subgraph, nodes: Iterable[int], fed: Collection[int]) -> list[int]:
    producers = {index: op.index for op in graph.operators for index in op.outputs if index not in fed}
    kept, waiting = set[int](), set(nodes)
    while waiting:
        kept |= waiting
        waiting = {producers[at] for node in waiting for at in graph.operators[node].inputs if at in producers} - kept
    return sorted(kept)


def _with_block_scales(tensor: Any, place: Any) -> Any:
    """Block-wise quantisation keeps its scales and zero points in other tensors."""
    details = tensor.quantization and tensor.quantization.details
    if not hasattr(details, "blockSize"):
        return tensor
    details = changed(details, scales=place(details.scales), zeroPoints=place(details.zeroPoints))
    return changed(tensor, quantization=changed(tensor.quantization, details=details))


def _empty_graph() -> Any:
    return changed(schema.SubGraphT(), tensors=[], operators=[], inputs=[], outputs=[])


def _model_of(tables: Any, graphs: Sequence[Any]) -> Any:
    """It has only the weights and operator codes that these graphs use."""
    buffers: dict[int, int] = defaultdict(lambda: len(buffers), {0: 0})
    codes: dict[int, int] = defaultdict(lambda: len(codes))
    renumbered = [
        changed(
            graph,
            tensors=[changed(tensor, buffer=buffers[tensor.buffer]) for tensor in graph.tensors],
            operators=[changed(op, opcodeIndex=codes[op.opcodeIndex]) for op in graph.operators or ()],
        )
        for graph in graphs
    ]
    return changed(
        schema.ModelT(),
        version=tables.version,
        subgraphs=renumbered,
        operatorCodes=[tables.operatorCodes[index] for index in codes],
        buffers=[tables.buffers[index] if index else schema.BufferT() for index in buffers],
    )
