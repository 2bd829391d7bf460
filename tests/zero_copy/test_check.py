"""The verdicts of `zero_copy`, on made-up evidence and on this machine."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from fixtures import standins
from fixtures.models import model_path
from hil.checks import Observation
from hil.checks.zero_copy import CHECK, ZeroCopyExpectation
from hil.model import Model
from hil.protocol.evidence import Evidence
from hil.protocol.files import Blob, OutputTensor
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.placement import DelegatedNodes, Placement
from hil.protocol.zero_copy import Frame, ZeroCopyMeasurement
from tests.support.project import on_neutron, simulated

MODEL = Model.open(model_path("classifier_int8"))
VX = DelegateSpec("vx", "vx")


def outputs(value):
    array = np.array([value, 1], np.float32 if isinstance(value, float) else np.int8)
    return (OutputTensor("scores", array.dtype.name, array.shape, array.tobytes()),)


def verdict(shared, copied, raw=None, *, exporter="system", log="", taken=range(9), spec=VX, **keys):
    expectation = ZeroCopyExpectation(**{"path": "vx", **keys})
    frames = tuple(
        Frame(at % expectation.buffers, outputs(shared[at]), outputs(copied[at]), raw and outputs(raw[at]))
        for at in range(len(shared))
    )
    measurement = ZeroCopyMeasurement(exporter, None if expectation.path == "cpu" else spec.name, frames)
    placement = Placement(9, (DelegatedNodes(spec.name, "kernel", tuple(taken), 1),), ())
    evidence = Evidence(measurement=measurement, placement=placement, log=log)
    return CHECK.judge(expectation, Observation(Job(Blob.of_bytes(b""), (), (spec,)), evidence, MODEL, MODEL))


GOOD = [10, 20, 30, 40]


def test_a_pass_names_the_exporter():
    found = verdict(GOOD, GOOD, buffers=2)
    assert (found.outcome, found.causes) == ("pass", ())
    assert "4 frames through 2 dma-bufs of system" in found.summary


def test_a_custom_allocation_claims_nothing_for_the_accelerator():
    assert "an accelerator may still copy" in verdict(GOOD, GOOD, path="cpu").details[-1]


@pytest.mark.parametrize(
    ("arguments", "keys", "code", "said"),
    [
        (([10, 10, 30, 30], GOOD), {"buffers": 2}, "stale-buffer", "buffers: 1"),
        (([10, 10, 20, 30], GOOD), {}, "stale-buffer", "cache sync had no effect"),
        (([0, 0, 0, 0], GOOD), {}, "stale-buffer", "is not read"),
        (([1, 2, 3, 4], GOOD, [1, 2, 3, 4]), {"camera_format": "bgr"}, "format-not-applied", "raw bytes"),
        (([5, 6, 7, 8], GOOD, [1, 2, 3, 4]), {"camera_format": "argb"}, "format-not-applied", "converted by the CPU"),
        (([10, 20, 33, 40], GOOD), {}, "output-mismatch", "`max_steps: 3`"),
        (([1.0, float("nan")], [1.0, 2.0]), {}, "output-mismatch", "Frame 1"),
        ((GOOD, GOOD), {"exporter": None}, "not-dma-buf", "no exporter"),
        ((GOOD, GOOD), {"log": "Dmabuf input 0: HIDDEN COPY - layout inference lost dmabuf!"}, "hidden-copy", "copies"),
        ((GOOD, GOOD), {"log": "CameraAdaptor input 0: DMABUF LOST after layout inference!"}, "hidden-copy", "copies"),
        ((GOOD, GOOD), {"taken": range(1, 9)}, "cpu-fallback", "node 0 (CONV_2D)"),
        (
            (GOOD, GOOD),
            {"path": "qnn", "spec": DelegateSpec("q", "qnn", options={"backend_type": "dsp"})},
            "hidden-copy",
            "htp",
        ),
        (([], []), {}, "reference-constant", "a stale buffer"),
        (([7, 7, 7], [7, 7, 7]), {}, "reference-constant", "a stale buffer"),
        (([7, 7, 8, 8], [7, 7, 8, 8]), {"buffers": 2}, "reference-constant", "the wrong buffer"),
        ((GOOD, GOOD, GOOD), {"camera_format": "bgr"}, "reference-constant", "an ignored format"),
        ((GOOD, GOOD), {"max_steps": 10}, "reference-constant", "a stale buffer"),
    ],
)
def test_each_fault_has_its_cause(arguments, keys, code, said):
    found = verdict(*arguments, **keys)
    assert (found.outcome, found.causes[0].code) == ("fail", code)
    assert said in found.causes[0].message + found.causes[0].remedy


@given(st.lists(st.integers(-128, 127), min_size=4, max_size=8), st.integers(1, 2), st.data())
def test_nothing_passes_if_an_old_frame_is_read_in_its_place(copied, buffers, data):
    lagging = copied[:buffers] + copied[:-buffers]
    assert verdict(lagging, copied, buffers=buffers).outcome == "fail"
    spoilt = list(copied)
    spoilt[data.draw(st.integers(0, len(copied) - 1))] ^= 1
    assert verdict(spoilt, copied, buffers=buffers).outcome == "fail"


def test_the_tolerance_that_is_suggested_passes():
    shared, copied = [1.0, 2.01, 3.0], [1.0, 2.0, 3.0]
    suggested = verdict(shared, copied).causes[0].remedy.split("`")[1].removeprefix("max_rel: ")
    assert verdict(shared, copied, max_rel=suggested).outcome == "pass"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"path": "vx", "camera_format": "rgbaa"}, "Did you mean 'rgba'"),
        ({"path": "cpu", "camera_format": "rgba"}, "Nothing converts"),
        ({"path": "hal", "buffers": 2}, "one buffer for each tensor"),
        ({"path": "qnn", "camera": "/dev/video0"}, "the delegate allocates"),
        ({"path": "cpu", "allocator": "delegate"}, "on this path"),
        ({"path": "vx", "allocator": "system", "camera": "/dev/video0"}, "imported buffers"),
    ],
)
def test_what_cannot_work_is_refused_before_a_board_is_touched(keys, message):
    with pytest.raises(ValidationError, match=message):
        ZeroCopyExpectation(**keys)


def test_through_pytest_a_stock_image_and_ordinary_memory_both_fail(project):
    fork = simulated("imx95", "neutron")
    fork["delegates"]["neutron"]["path"]["push"] = standins.build("neutron_dmabuf")
    project.boards(stock=simulated("imx95", "neutron"), fork=fork)
    project.suite(classifier=on_neutron("memfd", expect={"zero_copy": {"path": "hal"}}))
    run = project.pytest("-m", "zero_copy", "--hil-each-board")
    assert set(run.outcomes.values()) == {"failed"}, run
    assert "Stock NXP images have neither" in run.messages["classifier-imx95-zero_copy@stock"]
    assert "not-dma-buf" in run.messages["classifier-imx95-zero_copy@fork"]


def test_a_neutron_that_binds_its_input_once_gets_its_own_remedy():
    found = verdict([0, 0, 0, 0], GOOD, path="cpu", spec=DelegateSpec("neutron", "neutron")).causes[0]
    assert (found.code, "NEUTRON_ENABLE_ZERO_COPY=0" in found.remedy) == ("stale-buffer", True)
