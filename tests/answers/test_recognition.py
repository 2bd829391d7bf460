import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from fixtures.models import model_path
from hil.answers import recognise
from hil.answers.kinds import IMPOSSIBLE_CLASS, Keypoints
from hil.answers.labels import parse_labels, read_labels
from hil.answers.overlay import draw
from hil.errors import UsageError
from hil.inputs import InputsConfig
from hil.model import Model
from hil.model.archive import ArchiveReader
from hil.surgery.tables import pack, unpack
from tests.answers.built import ANCHORS, HEIGHT, POINTS, WIDTH, model, output, with_files

PLANE = (1, HEIGHT, WIDTH)
LOOKALIKES = {
    "regression": [output((1, 10), "FULLY_CONNECTED")],
    "coordinates through a sigmoid": [output((1, 8), "LOGISTIC")],
    "landmarks and their presence": [output((1, 63), "FULLY_CONNECTED"), output((1, 1), "LOGISTIC")],
    "landmarks in space": [(1, 21, 3)],
    "a batch": [output((4, 10), "SOFTMAX")],
    "a sequence": [output((1, 50, 30), "SOFTMAX")],
    "a restored picture": [output((*PLANE, 3), "LOGISTIC")],
    "a depth map": [output((*PLANE, 1), "CONV_2D")],
    "a depth map through a sigmoid": [output((*PLANE, 1), "LOGISTIC", "disparity")],
    "optical flow": [output((*PLANE, 2), "RESIZE_BILINEAR")],
    "heat maps": [output((1, HEIGHT // 4, WIDTH // 4, 17), "CONV_2D")],
    "a feature pyramid": [(1, HEIGHT // stride, WIDTH // stride, 256) for stride in (8, 16, 32)],
    "a backbone": [(1, HEIGHT // stride, WIDTH // stride, 8 * stride) for stride in (8, 16, 32)],
    "yolov5 without its anchors": [(1, HEIGHT // stride, WIDTH // stride, 255) for stride in (8, 16, 32)],
    "yolox": [(1, ANCHORS, 85)],
    "yolox with 3 classes": [output((1, ANCHORS, 8), joined=(2, (4, "CONV_2D"), (1, "LOGISTIC"), (3, "LOGISTIC")))],
    "rotated boxes": [output((1, 20, ANCHORS), joined=(1, (4, "MUL"), (15, "LOGISTIC"), (1, "MUL")))],
    "ssd without its post-process": [(1, 1917, 4), (1, 1917, 91)],
    "rows of six numbers": [(1, 40, 6)],
    "a mask head without its prototypes": [
        output((1, 116, ANCHORS), joined=(1, (4, "MUL"), (80, "LOGISTIC"), (32, "CONV_2D")))
    ],
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_what_merely_looks_like_a_task_is_a_tensor(name):
    task = recognise(model(*LOOKALIKES[name]))
    assert (task.name, task.outputs) == ("tensor", ())


@pytest.mark.parametrize(
    ("built", "given", "values", "scores"),
    [
        (output((1, 3), "SOFTMAX"), {}, [0.2, 0.7, 0.1], [0.2, 0.7, 0.1]),
        (output((1, 1, 1, 2), "CONV_2D", "logits"), {}, [0, np.log(3) / 2], [0.366, 0.634]),
        (output((1, 2), "FULLY_CONNECTED"), {"labels": ["no", "yes"]}, [5, 5], [0.5, 0.5]),
        (output((1, 2)), {"task": "classify"}, [-np.log(3), 0], [0.25, 0.75]),
        (output((1, 1), "LOGISTIC"), {}, [0.8], [0.2, 0.8]),
        (output((1, 2), "SOFTMAX"), {}, [np.nan, 0.5], [0, 0.5]),
    ],
)
def test_class_scores_are_probabilities(built, given, values, scores):
    task = recognise(model(built), **given)
    assert task.decode([np.reshape(values, built["shape"])]).scores == pytest.approx(scores, abs=1e-3)


def test_outputs_beside_the_answer_stay_unexplained():
    assert recognise(model((1, 1024), output((1, 521), "SOFTMAX"))).outputs == (1,)


def test_class_maps_agree_however_they_are_stored():
    ids = np.random.default_rng(0).integers(0, 2, PLANE)
    scores = np.eye(21)[ids]
    stored = [
        (output(PLANE, "ARG_MAX", dtype="int64"), ids),
        (output(scores.shape, "CONV_2D"), scores),
        (output((1, 21, HEIGHT, WIDTH), "SOFTMAX"), scores.transpose(0, 3, 1, 2)),
        (output((*PLANE, 1), "LOGISTIC"), 0.4 + 0.2 * ids[..., None]),
        (output((1, 1, HEIGHT, WIDTH), "CONV_2D", "mask"), 0.2 * ids[None] - 0.1),
    ]
    for built, values in stored:
        assert np.array_equal(recognise(model(built)).decode([values]).classes, ids[0])
    impossible = recognise(model(stored[0][0])).decode([np.where(ids, -5, 2**40)])
    assert (impossible.classes == IMPOSSIBLE_CLASS).all()


def test_movenet_gives_y_before_x():
    single = recognise(model((1, 1, 17, 3))).decode([POINTS[None, None, :, [1, 0, 2]]])
    assert single.points == pytest.approx(POINTS)
    rows = np.zeros((1, 6, 56))
    rows[0, 3] = [*POINTS[:, [1, 0, 2]].ravel(), 0.1, 0.2, 0.3, 0.4, 0.9]
    people = recognise(model(rows.shape, image=(1, 1, 1, 3))).decode([rows])
    assert (people.boxes, people.keypoints) == (
        pytest.approx(np.array([[0.2, 0.1, 0.4, 0.3]])),
        pytest.approx(POINTS[None]),
    )


@pytest.mark.parametrize("built", [output((1, 128), "L2_NORMALIZATION"), output((1, 1280), "MEAN")])
def test_embeddings(built):
    assert recognise(model(built)).name == "embed"


@pytest.mark.parametrize(
    ("count", "classes"), [(3, [2, IMPOSSIBLE_CLASS, 0]), (1, [2]), (21, []), (-1, []), (np.nan, [])]
)
def test_the_post_process_list_ends_at_its_count(count, classes):
    task = recognise(Model.open(model_path("detector")))
    boxes, ids = np.tile([0.1, 0.2, 0.3, 0.4], (1, 20, 1)), np.pad([[2.0, 3.0]], ((0, 0), (0, 18)))
    found = task.decode([boxes, ids, np.linspace(0.9, 0.5, 20)[None], np.array([count])])
    assert found.classes.tolist() == classes
    assert np.allclose(found.boxes, [0.2, 0.1, 0.4, 0.3])


@pytest.mark.parametrize("task", ["detect", "instances", "segment", "pose"])
def test_a_task_that_the_outputs_cannot_be_is_refused(task):
    with pytest.raises(UsageError, match=rf"`task: {task}` needs .* float32\[1, 10\]. It looks like `task: classify`"):
        recognise(model(output((1, 10), "SOFTMAX")), task=task)


@pytest.mark.parametrize("content", ["", "{", "[]", '{"outputs": 3}', '{"task": [], "names": 1}', '{"outputs": [{}]}'])
@pytest.mark.parametrize("name", ["edgefirst.json", "metadata.json"])
def test_damaged_metadata_leaves_the_graph_to_decide(name, content):
    assert recognise(model((1, 84, ANCHORS), files={name: content})).name == "detect"


def test_a_head_that_the_metadata_calls_something_else_is_not_decoded():
    assert recognise(model((1, 20, ANCHORS), files={"metadata.json": {"task": "obb"}})).name == "tensor"


def test_the_model_s_pre_processing_is_only_a_default():
    validation = {"preprocessing": "letterbox", "normalization": "signed"}
    stated = recognise(model((1, 2), files={"edgefirst.json": {"outputs": [], "validation": validation}})).preprocessing
    filled, own = stated.fill(InputsConfig()), stated.fill(InputsConfig(resize="stretch", std=[255]))
    assert (filled.resize, filled.mean, filled.std) == ("letterbox", (127.5,), (127.5,))
    assert (own.resize, own.mean, own.std) == ("stretch", (), (255,))


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
def test_embedded_labels_with_any_line_end(end):
    built = model(output((1, 2), "SOFTMAX"), files={"labels.txt": f"cat{end}dog{end}"})
    assert (recognise(built).labels, ArchiveReader(content=built.data).labels()) == (("cat", "dog"), ["cat", "dog"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "cat\rhot dog\r\r"),
        ("a.txt", "# pets\n0  cat\n1  hot dog\n"),
        ("a.txt", "1: cat\n2: hot dog\n"),
        ("a.txt", "background\ncat\nhot dog\n"),
        ("a.csv", '0;"cat";\n1;"hot dog";\n;;\n'),
        ("a.csv", "Our pets\n\nid,name\n1.0,hot dog\n0.0,cat\n"),
        ("data.yaml", "names: {0: cat, 1: hot dog}"),
    ],
)
def test_label_files_as_users_have_them(tmp_path, name, content):
    (tmp_path / name).write_text(content, "utf-16")
    labels = read_labels(tmp_path / name)
    assert recognise(model(output((1, 2), "SOFTMAX")), labels=labels).labels == ("cat", "hot dog")


@pytest.mark.parametrize("names", [("20 km/h", "30 km/h"), ("stop", "0 km/h", "30 km/h"), ("0", "1")])
def test_a_name_may_begin_with_a_number(names):
    assert parse_labels(names) == names


def with_tflite_metadata(label_file, content, sample_rate=0, calibration=None):
    builder = flatbuffers.Builder()

    def table(**slots):
        builder.StartObject(8)
        for slot, (kind, value) in slots.items():
            getattr(builder, f"Prepend{kind}Slot")(int(slot[1:]), value, 0)
        return "UOffsetTRelative", builder.EndObject()

    def only(item):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(item[1])
        return "UOffsetTRelative", builder.EndVector()

    sound = table(_3=table(_0=("Uint8", 4), _1=table(_0=("Uint32", sample_rate))))
    file = table(_0=("UOffsetTRelative", builder.CreateString(label_file)), _2=("Int8", 4 if calibration else 2))
    scores = table(_6=only(file))
    if calibration:
        options = table(_0=("Int8", calibration[0]), _1=("Float32", calibration[1]))
        scores = table(_4=only(table(_0=("Uint8", 2), _1=options)), _6=only(file))
    builder.Finish(table(_3=only(table(_2=only(sound), _3=only(scores))))[1])
    edited = unpack(model(output((1, 2), "SOFTMAX")).data)
    edited.metadata = [schema.MetadataT(name="TFLITE_METADATA", buffer=len(edited.buffers))]
    edited.buffers.append(schema.BufferT(data=np.frombuffer(builder.Output(), np.uint8)))
    return Model.from_bytes(with_files(pack(edited), {label_file: content}))


@pytest.mark.parametrize("content", ["cat\ndog", "{'task': 'classify', 'names': {0: 'cat', 1: 'dog'}}"])
def test_the_label_file_that_tflite_metadata_names(content):
    assert recognise(with_tflite_metadata("temp_meta.txt", content)).labels == ("cat", "dog")


@pytest.mark.parametrize(
    ("transformation", "curves", "scores"),
    [
        (0, "1,5,-1\n0.5,0,0\n", [0.5, 0.25]),
        (1, "1,1,0\r\n1,1,0", [0.2 / 1.2, 0.8 / 1.8]),
        (2, "0.5,1,0\n1,-1,0", [0.1, 0.2]),
        (2, "\n1,1,0,0.9", [0.125, 0.125]),
        (0, "1,2\n3,4", [0.2, 0.8]),
        (0, "1,1,0", [0.2, 0.8]),
        (7, "1,1,0\n1,1,0", [0.2, 0.8]),
    ],
)
def test_scores_are_calibrated_unless_the_curves_are_damaged(transformation, curves, scores):
    task = recognise(with_tflite_metadata("curves.csv", curves, calibration=(transformation, 0.125)))
    assert task.decode([np.array([[0.2, 0.8]])]).scores == pytest.approx(scores)
    assert ("calibrated" in task.recognised_by) == (scores != [0.2, 0.8])


def test_the_sample_rate_of_tflite_metadata():
    assert recognise(with_tflite_metadata("a.txt", "", 44100)).preprocessing.fill(InputsConfig()).sample_rate == 44100


def test_labels_for_another_model_are_refused():
    with pytest.raises(UsageError, match=r"has 9 names, but .* has 10 classes"):
        recognise(model(output((1, 10), "SOFTMAX")), labels=list("abcdefghi"))


def test_a_skeleton_joins_only_the_points_that_were_seen():
    points = POINTS * [1, 1, 0]
    points[[5, 6]] = [[0.2, 0.5, 1], [0.8, 0.5, 1]]
    drawn = draw(Image.new("RGB", (400, 400)), Keypoints(points), recognise(model((1, 1, 17, 3)))).image
    assert np.asarray(drawn)[198:202, 200].any()
    assert drawn.getbbox() == pytest.approx((77, 197, 323, 203), abs=2)
