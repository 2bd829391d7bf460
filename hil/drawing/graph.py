"""The model's graph, coloured by where each node ran.

Nodes run down columns in execution order, like text in a newspaper, so that hundreds stay legible on one screen.
An edge that skips nodes arcs beside its column; one from another column is named instead of drawn across the page.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from hil.drawing import svg
from hil.model import Model, Operator
from hil.protocol.placement import Placement
from hil.text import count

_BOX_WIDTH, _BOX_HEIGHT = 158, 16
_STEP_X, _STEP_Y = 204, 21
_COLUMNS, _FEWEST_ROWS = 5, 12
_MOST_NODES = 5000
_UNDELEGATED = svg.RED


@lru_cache(maxsize=8)
def graph(title: str, stamp: str, model: Model, placement: Placement, on_cpu: frozenset[str]) -> str:
    palette = (svg.BLUE, svg.GREEN, svg.PURPLE, svg.INK)
    accelerators = [name for name in placement.nodes_taken() if name not in on_cpu]
    colours = dict.fromkeys(on_cpu, svg.ORANGE) | {n: palette[i % len(palette)] for i, n in enumerate(accelerators)}
    parts = [svg.legend(svg.HEADER + 6, _legend(placement, colours, on_cpu))]
    top, columns, room = svg.HEADER + 24, 3, _MOST_NODES
    for part in (placement, *placement.subgraphs):
        operators = model.subgraphs[part.subgraph].operators
        shown, room = operators[:room], max(0, room - len(operators))
        if placement.subgraphs or len(shown) < len(operators):
            caption = f"subgraph {part.subgraph}: {len(shown)} of {count(len(operators), 'node')} shown"
            parts.append(svg.text(svg.MARGIN, top + 12, caption, f'fill="{svg.FAINT}"'))
            top += _STEP_Y
        rows = max(_FEWEST_ROWS, math.ceil(len(shown) / _COLUMNS))
        fills = {i: colours.get(d.name, svg.INK) for d in part.delegates for i in d.node_indices}
        parts += ['<g font-size="11">', *_edges(shown, rows, top), *_nodes(shown, rows, top, fills), "</g>"]
        columns = max(columns, math.ceil(len(shown) / rows))
        top += min(rows, len(shown)) * _STEP_Y
    return svg.document(title, stamp, svg.MARGIN + columns * _STEP_X + 10, top + svg.MARGIN, parts)


def _legend(placement: Placement, colours: Mapping[str, str], on_cpu: frozenset[str]) -> Iterator[tuple[str, str]]:
    for name, nodes in placement.nodes_taken().items():
        yield f"{svg.shortened(name, 20)}{' (CPU)' if name in on_cpu else ''}: {nodes}", colours[name]
    yield f"undelegated (CPU): {sum(len(part.undelegated) for part in (placement, *placement.subgraphs))}", _UNDELEGATED


def _corner(index: int, rows: int, top: int) -> tuple[int, int]:
    return svg.MARGIN + index // rows * _STEP_X, top + index % rows * _STEP_Y


def _nodes(operators: Sequence[Operator], rows: int, top: int, fills: Mapping[int, str]) -> Iterator[str]:
    for index, operator in enumerate(operators):
        x, y = _corner(index, rows, top)
        fill = fills.get(index, _UNDELEGATED)
        yield f'<rect x="{x}" y="{y}" width="{_BOX_WIDTH}" height="{_BOX_HEIGHT}" rx="3" fill="{fill}"/>'
        label = svg.shortened(f"{index} {operator.name}", 23)
        yield svg.text(x + 4, y + 12, label, "" if fill == svg.ORANGE else 'fill="#fff"')


def _edges(operators: Sequence[Operator], rows: int, top: int) -> Iterator[str]:
    producers = {tensor: index for index, operator in enumerate(operators) for tensor in operator.outputs}
    path = []
    for index, operator in enumerate(operators):
        x, y = _corner(index, rows, top)
        sources = sorted({producers[tensor] for tensor in operator.inputs if tensor in producers})
        elsewhere = [source for source in sources if source // rows != index // rows]
        if elsewhere:
            more = "+" * (len(elsewhere) > 1)
            yield svg.text(x + _BOX_WIDTH + 2, y + 12, f"←{elsewhere[0]}{more}", f'font-size="10" fill="{svg.FAINT}"')
        for span in (index - source for source in sources if source not in elsewhere):
            if span == 1:
                path.append(f"M{x + _BOX_WIDTH // 2} {y}v{_BOX_HEIGHT - _STEP_Y}")
            else:
                bulge, rise = min(44, 8 + 3 * abs(span)), -span * _STEP_Y
                path.append(f"M{x + _BOX_WIDTH} {y + _BOX_HEIGHT // 2}c{bulge} 0 {bulge} {rise} 0 {rise}")
    yield f'<path d="{"".join(path)}" fill="none" stroke="{svg.FAINT}" stroke-width="1.2"/>'
