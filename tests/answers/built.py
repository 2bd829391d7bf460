"""Models that are only a boundary and a few last ops, and one scene in every layout that a YOLO head may have."""

import io
import json
import zipfile

import numpy as np

from hil.model import Model
from hil.surgery.graph import DraftGraph, serialize

HEIGHT, WIDTH, CLASSES = 96, 128, 5
IMAGE = (1, HEIGHT, WIDTH, 3)
GRIDS = [(HEIGHT // stride, WIDTH // stride, stride) for stride in (8, 16, 32)]
ANCHORS = sum(rows * columns for rows, columns, _ in GRIDS)


def output(shape, op=None, name="", dtype="float32", joined=None, **details):
    """`joined` is an axis and the width and op of each piece along it. Without an op, a compiled graph hides it."""
    return {"shape": tuple(shape), "op": op, "name": name, "dtype": dtype, "joined": joined, "details": details}


def model(*outputs, image=IMAGE, files=None):
    graph = DraftGraph()
    x = graph.input("input", "float32", image)
    for number, each in enumerate(outputs):
        each = each if isinstance(each, dict) else output(each)
        y = graph.output(each["name"] or f"Identity_{number}", each["dtype"], each["shape"], **each["details"])
        if each["joined"]:
            axis, *pieces = each["joined"]
            parts = [graph.tensor("", "float32", (*y.shape[:axis], size, *y.shape[axis + 1 :])) for size, _ in pieces]
            for part, (_, op) in zip(parts, pieces, strict=True):
                graph.op(op, [x], [part])
            graph.op("CONCATENATION", parts, [y])
        elif each["op"]:
            graph.op(each["op"], [x], [y])
        else:
            graph.custom("Compiled", [x], [y])
    return Model.from_bytes(with_files(serialize(graph), files or {}))


def with_files(data, files):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as entries:
        for name, content in files.items():
            entries.writestr(name, content if isinstance(content, str) else json.dumps(content))
    return data + archive.getvalue() if files else data


def stripped(path):
    data = path.read_bytes()
    return Model.from_bytes(data[: min(entry.header_offset for entry in zipfile.ZipFile(path).infolist())])


# Two objects, and a weaker double of the first that suppression must remove. Each is its scale, row, column, the
# distances of its edges in cells, its class and its score.
_OBJECTS = [(0, 3, 4, (2, 1, 3, 2), 1, 0.9), (1, 4, 6, (1, 1, 1, 1), 4, 0.7), (0, 3, 5, (3, 1, 2, 2), 1, 0.6)]
PIXELS = np.array([[20, 20, 60, 44], [88, 56, 120, 88]], float)
BOXES, FOUND, SCORES = PIXELS / ([WIDTH, HEIGHT] * 2), [1, 4], [0.9, 0.7]
POINTS = np.stack([np.linspace(0.1, 0.9, 17), np.linspace(0.8, 0.2, 17), np.full(17, 0.75)], axis=1)


class Scene:
    """Tables with one row for each anchor. Masks cover the left half of the picture for the first object only."""

    def __init__(self):
        cells = [(x + 0.5, y + 0.5, s) for rows, columns, s in GRIDS for y in range(rows) for x in range(columns)]
        centres, strides = np.array(cells)[:, :2], np.array(cells)[:, 2:]
        self.distances, self.scores = np.ones((ANCHORS, 4)), np.full((ANCHORS, CLASSES), 1e-4)
        self.coefficients, self.rows = np.zeros((ANCHORS, 32)), []
        for scale, row, column, distances, kind, score in _OBJECTS:
            at = sum(rows * columns for rows, columns, _ in GRIDS[:scale]) + row * GRIDS[scale][1] + column
            self.distances[at], self.scores[at, kind], self.coefficients[at, 7] = distances, score, 1
            self.rows.append(at)
        self.pixels = np.hstack([centres - self.distances[:, :2], centres + self.distances[:, 2:]]) * strides
        self.corners = self.pixels / ([WIDTH, HEIGHT] * 2)
        self.centres = (
            np.hstack([self.corners[:, :2] + self.corners[:, 2:], 2 * np.diff(self._pairs, axis=1)[:, 0]]) / 2
        )
        self.bins = np.where(np.arange(16) == self.distances[..., None], 20.0, 0.0).reshape(ANCHORS, 64)
        self.logits = np.log(self.scores / (1 - self.scores))
        self.prototypes = np.zeros((1, HEIGHT // 4, WIDTH // 4, 32))
        self.prototypes[..., 7] = np.where(np.arange(WIDTH // 4) < WIDTH // 8, 1, -1)
        self.points = np.tile(POINTS.ravel(), (ANCHORS, 1))
        offsets = (POINTS[:, :2] * (WIDTH, HEIGHT) / strides[:, None] - centres[:, None] + 0.5) / 2
        self.raw_points = np.concatenate([offsets, np.full((ANCHORS, 17, 1), np.log(3))], axis=2).reshape(ANCHORS, -1)
        self.best = np.stack([self.scores.max(axis=1), self.scores.argmax(axis=1)], axis=1)

    @property
    def _pairs(self):
        return self.corners.reshape(-1, 2, 2)

    def listed(self, *tables):
        return np.pad(np.hstack(tables)[self.rows[1::-1]], ((0, 298), (0, 0)))[None]


def by_row(*tables):
    return np.hstack(tables)[None]


def by_column(*tables):
    return np.hstack(tables).T[None]


def by_scale(*tables, planar=False):
    ends = np.cumsum([rows * columns for rows, columns, _ in GRIDS])[:-1]
    maps = [
        part.reshape(1, *grid[:2], -1)
        for each in tables
        for part, grid in zip(np.split(each, ends), GRIDS, strict=True)
    ]
    return [nchw(each) if planar else each for each in maps][::-1]


def nchw(array):
    return array.transpose(0, 3, 1, 2)
