import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hil.answers import recognise
from hil.answers.kinds import IMPOSSIBLE_CLASS
from hil.answers.layouts.objects import survivors
from hil.answers.overlay import draw
from tests.answers import built
from tests.answers.built import ANCHORS, HEIGHT, WIDTH, by_column, by_row, by_scale, model, nchw, output

S = built.Scene()
SIZE = [WIDTH, HEIGHT] * 2
NAMES = {"labels.txt": "a\nb\nc\nd\ne"}
POSE = {"metadata.json": {"task": "pose", "kpt_shape": [17, 3], "names": list("abcde")}}
YOLOV5 = np.tile(np.hstack([S.centres, np.full((ANCHORS, 1), 0.95), S.scores / 0.95]), (3, 1))
LAYOUTS = {
    "fused": ("detect", [by_column(S.centres, S.scores)]),
    "fused, transposed": ("detect", [by_row(S.centres, S.scores)]),
    "fused, in pixels": ("detect", [by_column(S.centres * SIZE, S.scores)]),
    "yolov5": ("detect", [by_row(YOLOV5)]),
    "yolov5, transposed": ("detect", [by_column(YOLOV5)]),
    "split": ("detect", [by_column(S.scores), by_column(S.centres)]),
    "split, corners in pixels": ("detect", [by_row(S.pixels), by_row(S.scores)]),
    "split, distances": ("detect", [by_row(S.logits), by_row(S.bins)]),
    "best class": ("detect", [S.best[None, :, 1].astype("int32"), by_row(S.pixels), S.best[None, :, 0]]),
    "by scale": ("detect", by_scale(S.bins, S.logits)),
    "by scale, nchw": ("detect", by_scale(S.logits, S.bins, planar=True)),
    "by scale, fused": ("detect", by_scale(np.hstack([S.bins, S.logits])), NAMES),
    "by scale, no bins": ("detect", by_scale(S.distances, S.logits), {"metadata.json": {"task": "detect"}}),
    "end to end": ("detect", [S.listed(S.corners, S.best)]),
    "end to end, in pixels, transposed": ("detect", [S.listed(S.pixels, S.best).transpose(0, 2, 1)]),
    "masks": ("instances", [S.prototypes, by_column(S.centres, S.scores, S.coefficients)]),
    "masks, nchw": ("instances", [by_column(S.centres * SIZE, S.scores, S.coefficients), nchw(S.prototypes)]),
    "masks, split": ("instances", [by_row(S.coefficients), by_row(S.scores), S.prototypes, by_row(S.centres)]),
    "masks, by scale": ("instances", [*by_scale(S.bins, S.coefficients, S.logits), S.prototypes]),
    "masks, end to end": ("instances", [S.listed(S.corners, S.best, S.coefficients), nchw(S.prototypes)]),
    "pose": ("pose", [by_column(S.centres, S.scores, S.points)], POSE),
    "pose, points in pixels": ("pose", [by_column(S.centres, S.scores, S.points * np.tile([*SIZE[:2], 1], 17))], POSE),
    "pose, by scale": ("pose", by_scale(S.bins, S.logits, S.raw_points)),
    "pose, end to end": ("pose", [S.listed(S.corners, S.best, S.points)]),
}


def task_of(layout, image=built.IMAGE):
    _, arrays, *files = LAYOUTS[layout]
    outputs = [output(each.shape, dtype="int32" if each.dtype == "int32" else "float32") for each in arrays]
    return recognise(model(*outputs, image=image, files=files[0] if files else None))


@pytest.mark.parametrize("image", [built.IMAGE, (1, 3, HEIGHT, WIDTH)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_objects(layout, image):
    (name, arrays, *_), task = LAYOUTS[layout], task_of(layout, image)
    assert (task.name, task.outputs) == (name, tuple(range(len(arrays))))
    found = task.decode(arrays)
    assert found.classes.tolist() == built.FOUND
    assert found.scores == pytest.approx(built.SCORES, abs=1e-4)
    assert found.boxes == pytest.approx(built.BOXES, abs=1e-4)
    if name == "instances":
        first = np.zeros((HEIGHT // 4, WIDTH // 4), bool)
        first[5:11, 5:15] = True
        assert np.array_equal(found.masks, [first, np.zeros_like(first)])
        assert task.decode(arrays, masks=False).masks is None
    if name == "pose":
        assert found.keypoints == pytest.approx(np.stack([built.POINTS] * 2), abs=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_garbage_gives_a_bounded_answer_that_can_be_drawn(layout):
    task, random = task_of(layout), np.random.default_rng(0)
    for values in ([0], [np.nan], [np.inf, -np.inf, np.nan, 1e38, -1, 0.5, 1]):
        found = task.decode([random.choice(values, each.shape) for each in LAYOUTS[layout][1]], 0.001)
        assert len(found) <= 300
        assert all(np.isfinite(each).all() for each in (found.boxes, found.scores, found.keypoints) if each is not None)
        assert ((found.classes >= 0) & (found.classes <= IMPOSSIBLE_CLASS)).all()
        assert draw(Image.new("L", (WIDTH, HEIGHT)), found.take(np.arange(len(found))[:3]), task).image.mode == "RGB"
    assert not task.fits([np.ones(3)])


def test_the_graph_tells_a_pose_from_52_classes():
    def name(*pieces):
        return recognise(model(output((1, 56, ANCHORS), joined=(1, (4, "MUL"), *pieces)))).name

    assert (name((52, "LOGISTIC")), name((1, "LOGISTIC"), (51, "MUL"))) == ("detect", "pose")


def test_edgefirst_json_tells_32_classes_from_32_coefficients():
    described = [("mask_coefficients", 32, 0.02), ("boxes", 4, 0.004), ("scores", 32, 0.005)]
    outputs = [output((1, width, ANCHORS), dtype="int8", scale=scale) for _, width, scale in described]
    listed = [{"type": t, "shape": [1, w, ANCHORS], "quantization": {"scale": s}} for t, w, s in described]
    document = {"outputs": [*listed, {"type": "protos", "shape": S.prototypes.shape}]}
    assert recognise(model(*outputs, S.prototypes.shape)).name == "tensor"
    task = recognise(model(*outputs, S.prototypes.shape, files={"edgefirst.json": document}))
    arrays = [by_column(S.coefficients), by_column(S.centres), by_column(np.pad(S.scores, ((0, 0), (0, 27))))]
    assert task.decode([*arrays, S.prototypes]).classes.tolist() == built.FOUND


@pytest.mark.parametrize(
    ("box_format", "array"),
    [
        ("yolov8", by_column(S.centres, S.scores)[..., :-1]),
        ("yolov5", by_row(YOLOV5[:ANCHORS])),
        ("end2end", S.listed(S.corners, S.best)[:, :20]),
    ],
)
def test_a_named_format_needs_neither_usual_anchors_nor_a_picture(box_format, array):
    plain = model(array.shape, image=(1, 8))
    assert recognise(plain).name == "tensor"
    assert recognise(plain, box_format=box_format).decode([array]).boxes == pytest.approx(built.BOXES, abs=1e-4)


@given(st.integers(0, 1000), st.integers(0, 40), st.sampled_from([0.1, 0.45, 0.7]))
def test_suppression_is_the_textbook_s(seed, count, iou):
    random = np.random.default_rng(seed)
    corner = random.uniform(-0.2, 0.8, (count, 2))
    boxes, classes = np.hstack([corner, corner + random.uniform(0.2, 0.6, (count, 2))]), random.choice([0, 9], count)

    def overlap(a, b):
        shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
        return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)

    kept = []
    for index in range(count):
        if all(classes[other] != classes[index] or overlap(boxes[other], boxes[index]) <= iou for other in kept):
            kept.append(index)
    assert survivors(boxes, classes, iou).tolist() == kept
