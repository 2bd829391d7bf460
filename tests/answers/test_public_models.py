import numpy as np
import pytest

from hil.answers import real_outputs, recognise
from hil.answers.kinds import Objects
from hil.inputs import InputsConfig, make_samples
from hil.model import Model
from hil.protocol.files import Blob
from hil.protocol.job import Job
from hil.runner.reference import host_reference
from tests.answers.built import stripped


def run(path, photo):
    model = Model.open(path)
    task = recognise(model)
    samples = make_samples(task.preprocessing.fill(InputsConfig(files=photo)), model)
    return task, real_outputs(host_reference(Job(Blob.of_file(path), samples), xnnpack=True).outputs[0])


@pytest.mark.parametrize("name", ["int8", "seg_int8", "seg_combined_int8", "seg_smart_int8"])
def test_yolov8_finds_two_people_with_and_without_its_metadata(public_vision, public_data, name):
    path = public_vision / f"yolov8n_{name}.tflite"
    task, real = run(path, public_data / "photos/zidane.jpg")
    found, bare = task.decode(real, 0.5), recognise(stripped(path)).decode(real, 0.5)
    assert isinstance(found, Objects)
    assert [task.label(index) for index in found.classes] in (["person", "person"], ["person", "person", "tie"])
    assert np.sort(found.boxes[:2, 0]) == pytest.approx([0.1, 0.58], abs=0.04)
    assert (np.array_equal(found.boxes, bare.boxes), np.array_equal(found.masks, bare.masks)) == (True, True)
    assert task.name == "detect" or (found.masks[:2].mean(axis=(1, 2)) > 0.04).all()


def test_movenet_finds_the_nose_and_an_ankle(public_vision, public_data):
    task, real = run(public_vision / "movenet_lightning_int8.tflite", public_data / "photos/squat.bmp")
    nose, *_, ankle, _ = task.decode(real).points
    assert (*nose[:2], ankle[1]) == pytest.approx((0.57, 0.33, 0.86), abs=0.05)


def test_deeplab_sees_a_person(public_vision, public_data):
    task, real = run(public_vision / "deeplabv3_dm05_uint8.tflite", public_data / "photos/zidane.jpg")
    assert (task.class_count, (task.decode(real).classes == 15).mean()) == (21, pytest.approx(0.42, abs=0.1))


def test_the_tasks_of_the_small_models(public_models):
    tasks = {path.stem: recognise(Model.open(path)) for path in public_models.glob("*.tflite")}
    classifiers = ("ds_cnn", "kws", "mobilenet", "person", "resnet", "stateful_lstm", "vww")
    others = {"mediapipe_selfie_segmentation": "segment", "ssd_mobilenet_v1_uint8_postprocess": "detect"}
    for name, task in tasks.items():
        assert task.name == ("classify" if name.startswith(classifiers) else others.get(name, "tensor")), name
    assert tasks["mobilenet_v1_025_224_float_meta"].preprocessing.mean == (127.5,)
    assert tasks["ssd_mobilenet_v1_uint8_postprocess"].label(0) == "person"
