"""Parity on the models that people ship, with real photos, as a user's suite meets it."""

import re

import pytest

from tests.support.project import simulated

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

COCO = "coco/images/val2017"


def parity_of(finished):
    return {name.split("-")[0]: outcome for name, outcome in finished.outcomes.items() if name.endswith("-parity")}


def test_real_xnnpack_raises_no_alarm(project, public_models, public_vision, public_data):
    photos = [str(each) for each in sorted((public_data / COCO).glob("*.jpg"))]

    def case(folder, name, files, **keys):
        return {"model": folder / f"{name}.tflite", "inputs": {"files": files} if files else {}, **keys}

    cases = {
        "movenet": case(public_vision, "movenet_lightning_int8", photos[:4]),
        "movenet_generated": case(public_vision, "movenet_lightning_int8", None),
        "one_photo": case(public_vision, "movenet_lightning_int8", str(public_data / "photos/squat.bmp")),
        "deeplab": case(public_vision, "deeplabv3_dm05_uint8", photos[:6]),
        "selfie": case(public_models, "mediapipe_selfie_segmentation", photos[:3]),
        "top_1": case(public_models, "resnet8_int8", photos[:44], expect={"parity": {"top_k": 1}}),
    }
    project.suite({"targets": {"host": {"delegates": ["xnnpack"]}}}, **cases)
    finished = project.pytest("-m", "parity", timeout=500)
    assert parity_of(finished) == dict.fromkeys(cases, "passed"), finished
    assert "only XNNPACK has the model's ops" in next(project.folder.glob("reports/*/results*")).read_text()


def test_faults_in_a_yolo_fail_with_their_cause(project, public_vision, public_data):
    def case(name, fault, **keys):
        target = {"delegates": ["vx"], "env": {"STANDIN_FAULT": fault}} if fault else {"delegates": ["xnnpack"]}
        return {"model": public_vision / f"yolov8n_{name}.tflite", "targets": {"imx8mp": target}, **keys}

    boxes = {"expect": {"parity": {"detections": True}}}
    cases = {
        "healthy": case("int8", None),
        "healthy_masks": case("seg_combined_int8", None, **boxes),
        "moved": case("int8", "wrong=40@241"),
        "people_gone": case("seg_combined_int8", "zeros@197", **boxes),
        "masks_empty": case("seg_combined_int8", "zeros=real@206"),
    }
    project.boards(evk=simulated("imx8mp", "vx"))
    project.suite({"inputs": {"files": str(public_data / "photos/[zp]*.jpg")}}, **cases)
    finished = project.pytest("-m", "parity", timeout=500)
    assert parity_of(finished) == {name: "passed" if "healthy" in name else "failed" for name in cases}, finished
    said = {name: finished.messages[f"{name}-imx8mp-parity"] for name in cases if "healthy" not in name}
    assert re.search(r"the best \w+: [\d.]+ from .* in the reference, .* on the board", said["moved"]), said["moved"]
    assert "person: 2 boxes in the reference, 0 on the board" in said["people_gone"]
    assert re.search(r"masks cover [\d.]+% of the picture in the reference, 0.0% on the board", said["masks_empty"])
    assert not any("this passes" in message for message in said.values())
