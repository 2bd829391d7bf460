"""The default limits on small models, through the whole check: real XNNPACK passes, and the stand-in's faults fail."""

from dataclasses import replace

import pytest

from benchmarks.parity_calibration.accelerators import XNNPACK
from fixtures.models import model_path
from fixtures.standins import build
from fixtures.tools import c_library
from hil.checks import Observation
from hil.checks.parity import CHECK, ParityExpectation
from hil.checks.parity.measurement import ParityMeasurement
from hil.lab.lab import host_session
from hil.protocol.job import DelegateSpec
from hil.runner.adhoc import prepare

FAULTS = (
    "zeros",
    "zeros=real",
    "zeros=part",
    "wrong",
    "nan",
    "frozen",
    "frozen=0",
    "frozen=2",
    "first-run-only",
    "drift",
)
OWN_MODELS = ("classifier_int8", "classifier_twin_float", "classifier_float16", "detector")
PUBLIC = """ds_cnn_s_int8 dynamic_batch_add int4_blockwise_fc kws_int8 multi_signature_add_sub resnet8_float
resnet8_int8 stateful_dtln stateful_lstm_int8 vww96_int8"""
# Too slow to run under every fault here, or with no op that the stand-in takes.
HEALTHY_ONLY = """dynamic_runtime_shapes mediapipe_face_float16 mobilenet_v1_025_128_int8 mobilenet_v1_025_128_uint8
mobilenet_v1_025_224_float_meta ssd_mobilenet_v1_uint8_postprocess string_gather vww96_float while_nested"""


def verdicts(path, seed, kinds, nodes=True):
    """A fault that changes no output of the model, such as NaN on integers, is left out."""
    case = prepare(host_session().board, model=path, inputs={"seed": seed})
    expectation = ParityExpectation(nodes=nodes)
    work, found = CHECK.prepare(expectation, case), {}
    for kind in kinds:
        job = replace(case.base_job, delegates=(XNNPACK,))
        if kind == "float16":
            half = replace(XNNPACK, options={"force_fp16": "true"})
            job = replace(job, delegates=(half,), library=str(c_library("2.17.1")))
        elif kind != "healthy":
            job = replace(job, delegates=(DelegateSpec("vx", library=str(build("vx")), options={"fault": kind}),))
        evidence = host_session().run(job)
        if kind not in FAULTS or (evidence.status == "ok" and evidence.outputs != tuple(work.reference)):
            seen = Observation(job, evidence, case.model, case.source, prepared=work)
            measurement = ParityMeasurement(expectation, seen)
            measurement.follow_up(host_session().run)
            found[kind] = CHECK.judge(expectation, replace(seen, measured=measurement))
    return found


def check(path, kinds):
    """The outputs alone must suffice for these faults, as they have to for a compiled graph."""
    assert verdicts(path, 0, ("healthy",))["healthy"].outcome == "pass"
    found = [each for seed in (0, 1) for each in verdicts(path, seed, kinds, nodes=False).items()]
    assert [(kind, each.summary) for kind, each in found if (each.outcome == "fail") != (kind in FAULTS)] == []
    assert {kind for kind, _ in found} >= {"wrong", "frozen", "zeros", "drift"} & set(kinds)
    return found


@pytest.mark.parametrize("name", OWN_MODELS)
def test_own_models(name):
    found = check(model_path(name), ("healthy", *FAULTS, *["float16"] * ("float" in name)))
    if name != "detector":  # Its post-process turns any fault into other boxes.
        assert {(kind, verdict.causes[0].code) for kind, verdict in found if kind in FAULTS} <= {
            *((kind, "output-zero") for kind in ("zeros", "zeros=real", "zeros=part")),
            *((kind, "output-frozen") for kind in ("frozen", "frozen=0", "frozen=2")),
            *((kind, "output-mismatch") for kind in ("wrong", "drift")),
            ("nan", "output-nan"),
            ("first-run-only", "output-drift"),
        }


@pytest.mark.parametrize("name", PUBLIC.split())
def test_public_models(public_models, name):
    check(public_models / f"{name}.tflite", ("healthy", *FAULTS))


@pytest.mark.slow
@pytest.mark.parametrize("name", HEALTHY_ONLY.split())
@pytest.mark.exhaustive
def test_public_models_raise_no_false_alarm(public_models, name):
    check(public_models / f"{name}.tflite", ("healthy",))


@pytest.mark.parametrize("name", ["int16_einsum", "offset_buffers_group_norm"])
def test_models_that_ignore_their_input_do_not_pass_by_their_outputs(public_models, name):
    verdict = verdicts(public_models / f"{name}.tflite", 0, ("healthy",), nodes=False)["healthy"]
    assert verdict.causes[0].code == "reference-constant"
