"""hil.runtime beside the real edgefirst-tflite: one program, two imports."""

import io
import zipfile

import edgefirst_tflite
import numpy as np
import pytest

import hil.runtime
from fixtures import standins, tools
from fixtures.models import model_path
from tests.runtime import models
from tests.runtime.jobs import C_LIBRARIES, random_array
from tests.runtime.side_by_side import plain

CLASSIFIER = model_path("classifier_int8")


@pytest.fixture(params=C_LIBRARIES)
def both(request, monkeypatch):
    """Runs a program under each package, and gives the result that they share."""
    monkeypatch.setenv("TFLITE_LIBRARY_PATH", str(tools.c_library(request.param)))

    def run(program):
        ours, theirs = (plain(program(package)) for package in (hil.runtime, edgefirst_tflite))
        assert ours == theirs
        return ours

    return run


# The oldest library has no profiler, and returns XNNPACK's options in a way that edgefirst-tflite does not expect.
only_newest = pytest.mark.parametrize("both", ["2.17.1"], indirect=True)


def infer(interpreter, seed=0):
    for details in interpreter.get_input_details():
        interpreter.set_tensor(details["index"], random_array(details["dtype"], tuple(details["shape"]), seed))
    interpreter.invoke()
    return [interpreter.get_output_tensor(position) for position in range(interpreter.output_count)]


def test_every_public_name_is_there():
    for name in dir(edgefirst_tflite):
        theirs = getattr(edgefirst_tflite, name)
        if name.startswith("_") or name == "edgefirst_tflite":
            continue
        assert name in hil.runtime.__all__
        ours = getattr(hil.runtime, name)
        if isinstance(theirs, type):
            members = {member for member in dir(theirs) if not member.startswith("_")}
            assert members - set(dir(ours)) <= ({"index"} if name == "DelegateRef" else set()), name
            assert [base.__name__ for base in theirs.__mro__ if "Error" in base.__name__] == [
                base.__name__ for base in ours.__mro__ if "Error" in base.__name__
            ]


@pytest.mark.parametrize("name", ["classifier_int8", "classifier_float16", "detector"])
@pytest.mark.parametrize(
    ("both", "delegate"),
    [("2.9.0", "none"), ("2.9.0", "vx"), ("2.17.1", "none"), ("2.17.1", "xnnpack")],
    indirect=["both"],
)
def test_details_and_outputs(both, name, delegate):
    def program(tflite):
        delegates = {
            "none": list,
            "xnnpack": lambda: [tflite.xnnpack_delegate(num_threads=2)],
            "vx": lambda: [tflite.load_delegate(standins.build("vx"), {"device_id": "0"})],
        }[delegate]()
        interpreter = tflite.Interpreter(model_path(name), num_threads=2, experimental_delegates=delegates)
        interpreter.allocate_tensors()
        outputs = [infer(interpreter, seed) for seed in range(3)]
        details = interpreter.get_input_details(), interpreter.get_output_details()
        return outputs, details, interpreter.input_count, interpreter.get_input_tensor(0)

    outputs = both(program)[0]
    assert outputs[0] != outputs[1]


def test_resizing(both):
    def program(tflite):
        interpreter = tflite.Interpreter(model_content=models.add_one())
        results = []
        for batch in (1, 300, 2):
            interpreter.resize_tensor_input(0, [batch, 4])
            interpreter.allocate_tensors()
            results += [infer(interpreter), infer(interpreter, 1), interpreter.get_output_details()]
        return results

    both(program)


def test_any_shape_with_the_right_number_of_items_is_taken(both):
    def program(tflite):
        interpreter = tflite.Interpreter(model_content=models.add_one())
        for shape in ((1, 4), (2, 2), (4,)):
            interpreter.set_tensor(0, np.arange(4, dtype="float32").reshape(shape) * len(shape))
        return interpreter.get_input_tensor(0).tolist()

    assert both(program) == [[0, 1, 2, 3]]


def test_views_number_inputs_then_outputs_and_stay_valid_across_invokes(both):
    def program(tflite):
        interpreter = tflite.Interpreter(model_content=models.add_one())
        source, result = interpreter.tensor(0)(), interpreter.tensor(1)()
        seen = []
        for value in (1, 5):
            source[:] = value
            interpreter.invoke()
            seen.append(result.tolist())
        return seen

    assert both(program) == [[[2] * 4], [[6] * 4]]


def test_constants_after_the_flatbuffer(both):
    both(lambda tflite: infer(tflite.Interpreter(model_content=models.add_one_stored_outside())))


def stale_accessor(tflite, interpreter):
    view = interpreter.tensor(0)
    interpreter.allocate_tensors()
    view()


def reused_delegate(tflite, _):
    delegate = tflite.xnnpack_delegate()
    for _ in range(2):
        tflite.Interpreter(CLASSIFIER, experimental_delegates=[delegate])


MISTAKES = {
    "no model": lambda tflite, _: tflite.Interpreter(),
    "missing file": lambda tflite, _: tflite.Interpreter("/missing.tflite"),
    "not a model": lambda tflite, _: tflite.Interpreter(model_content=b"not a model"),
    "truncated": lambda tflite, _: tflite.Interpreter(model_content=CLASSIFIER.read_bytes()[:900]),
    "constant outside the file": lambda tflite, _: tflite.Interpreter(
        model_content=models.add_one_stored_outside()[:-1]
    ),
    "unresolved op": lambda tflite, _: tflite.Interpreter(model_path("custom_op")),
    "missing library": lambda tflite, _: tflite.Interpreter(CLASSIFIER, library_path="/missing.so"),
    "missing delegate": lambda tflite, _: tflite.load_delegate("/missing.so"),
    "no plugin": lambda tflite, _: tflite.load_delegate("libm.so.6"),
    "option type": lambda tflite, _: tflite.load_delegate(standins.build("vx"), {"device_id": 0}),
    "plugin refuses": lambda tflite, _: tflite.load_delegate(standins.build("vx"), {"fault": "fail=create"}),
    "not a delegate": lambda tflite, _: tflite.Interpreter(CLASSIFIER, experimental_delegates=["vx"]),
    "reused delegate": reused_delegate,
    "input index": lambda _, interpreter: interpreter.set_tensor(1, np.zeros((1, 4), "float32")),
    "output index": lambda _, interpreter: interpreter.get_output_tensor(1),
    "view index": lambda _, interpreter: interpreter.tensor(2),
    "dtype": lambda _, interpreter: interpreter.set_tensor(0, np.zeros((1, 4), "float64")),
    "list": lambda _, interpreter: interpreter.set_tensor(0, [[0.0] * 4]),
    "too few items": lambda _, interpreter: interpreter.set_tensor(0, np.zeros((1, 1), "float32")),
    "stale accessor": stale_accessor,
    "archive of nothing": lambda tflite, _: tflite.ModelArchive(),
    "archive of both": lambda tflite, _: tflite.ModelArchive(CLASSIFIER, content=b""),
    "unreadable archive": lambda tflite, _: tflite.ModelArchive("/missing.tflite"),
    "no archive": lambda tflite, _: tflite.ModelArchive(CLASSIFIER),
    "no entry": lambda tflite, _: tflite.ModelArchive(content=with_archive()).read("missing"),
    "not text": lambda tflite, _: tflite.ModelArchive(content=with_archive()).read_to_string("raw"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_an_except_clause_written_for_edgefirst_catches_our_error(mistake, monkeypatch):
    monkeypatch.setenv("TFLITE_LIBRARY_PATH", str(tools.c_library()))

    def error_of(tflite):
        interpreter = tflite.Interpreter(model_content=models.add_one())
        infer(interpreter)
        with pytest.raises((RuntimeError, TypeError, ValueError)) as caught:
            MISTAKES[mistake](tflite, interpreter)
        return caught.type

    assert error_of(edgefirst_tflite).__name__ in [kind.__name__ for kind in error_of(hil.runtime).__mro__]


@only_newest
@pytest.mark.parametrize("name", ["vx", "vx_dmabuf", "neutron_dmabuf"])
def test_delegate_objects(both, name):
    def program(tflite):
        delegate = tflite.load_delegate(standins.build(name))
        before = repr(delegate), delegate.has_dmabuf, delegate.has_camera_adaptor
        interpreter = tflite.Interpreter(CLASSIFIER, experimental_delegates=[delegate, tflite.xnnpack_delegate()])
        with pytest.raises(tflite.InvalidArgumentError):
            _ = delegate.has_dmabuf
        refs = [interpreter.delegate(), interpreter.delegate(1)]
        features = [interpreter.dmabuf(), interpreter.camera_adaptor(), interpreter.dmabuf(1), interpreter.dmabuf(2)]
        features += [refs[0].dmabuf(), refs[0].camera_adaptor(), interpreter.delegate(2)]
        described = [(repr(each), each.index, each.has_dmabuf, each.has_camera_adaptor) for each in refs]
        return before, repr(delegate), described, [type(each).__name__ for each in features]

    assert both(program)[0][1] == (name != "vx")


def with_archive():
    content = io.BytesIO(models.add_one())
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr("labels.txt", "cat\ncafé\n")
        archive.writestr("edgefirst.json", '{"nms": "class_agnostic"}', zipfile.ZIP_DEFLATED)
        archive.writestr("raw", b"\xff\xfe")
    return content.getvalue()


def test_the_archive(both):
    def program(tflite):
        archive = tflite.Interpreter(model_content=with_archive()).get_archive()
        bare = tflite.Interpreter(CLASSIFIER).get_archive(), tflite.has_archive(CLASSIFIER.read_bytes())
        listing = len(archive), "raw" in archive, "x" in archive, archive.entry_names()
        return archive.labels(), archive.edgefirst_json(), archive.read("raw"), listing, bare

    assert both(program)[0] == ["cat", "café"]


@only_newest
def test_public_models_and_their_metadata(both, public_models):
    def program(tflite):
        results = []
        for name in ("mobilenet_v1_025_128_uint8", "ssd_mobilenet_v1_uint8_postprocess", "stateful_dtln"):
            interpreter = tflite.Interpreter(public_models / f"{name}.tflite")
            metadata, archive = interpreter.get_metadata(), interpreter.get_archive()
            fields = ("name", "version", "description", "author", "license", "min_parser_version")
            results.append(
                [metadata and [getattr(metadata, field) for field in fields], str(metadata), archive and len(archive)]
            )
            results.append([infer(interpreter), infer(interpreter), interpreter.get_output_details()])
        return results

    assert both(program)[0][0][0] == "ImageClassifier"


@only_newest
def test_the_profiler(both):
    def program(tflite):
        profiler = tflite.Profiler()
        interpreter = tflite.Interpreter(model_path("classifier_float"), profiler=profiler)
        profiler.clear()
        infer(interpreter)
        counts = [len(profiler), profiler.event_count(), len(profiler.events()), repr(profiler)]
        events = profiler.drain_events()
        assert sum(event.duration_us for event in events) > 100
        return [(event.op_name, event.op_idx, event.subgraph_idx) for event in events], counts, len(profiler)

    assert both(program)[0][0] == ["CONV_2D", 0, 0]


@pytest.mark.parametrize("name", ["2.9.0", "wheel"])
def test_a_tflite_without_a_profiler_says_so(name):
    path = name if name == "wheel" else tools.c_library(name)
    with pytest.raises(hil.runtime.InvalidArgumentError, match="profile"):
        hil.runtime.Interpreter(CLASSIFIER, library_path=path, profiler=hil.runtime.Profiler())
