"""Two seeds of benchmarks/parity_calibration.py."""

import pytest

from benchmarks.parity_calibration import FAULTS, HALF, HEALTHY, OWN_MODELS, figures, trials
from fixtures.models import model_path

SEEDS = (0, 1)
PUBLIC = """ds_cnn_s_int8 dynamic_batch_add int4_blockwise_fc kws_int8 multi_signature_add_sub resnet8_float
resnet8_int8 stateful_dtln stateful_lstm_int8 vww96_int8"""
# Too slow to run under every fault here, or with no op that the stand-in takes.
HEALTHY_ONLY = """dynamic_runtime_shapes mediapipe_face_float16 mobilenet_v1_025_128_int8 mobilenet_v1_025_128_uint8
mobilenet_v1_025_224_float_meta ssd_mobilenet_v1_uint8_postprocess string_gather vww96_float while_nested"""


def check(path, kinds):
    found = [trial for seed in SEEDS for trial in trials(path, seed, kinds)]
    assert [trial for trial in found if trial.passed != (trial.kind in (HEALTHY, HALF))] == []
    assert sum(trial.kind == HEALTHY for trial in found) == len(SEEDS)
    assert {trial.kind for trial in found} >= {"wrong", "frozen", "zeros", "drift"} & set(kinds)
    assert all(figure["met"] for figure in figures(found))
    return found


@pytest.mark.parametrize("name", OWN_MODELS)
def test_own_models(name):
    found = check(model_path(name), (HEALTHY, HALF, *FAULTS))
    if name != "detector":  # its post-process turns any fault into other boxes
        causes = {(trial.kind, trial.verdict.causes[0].code) for trial in found if trial.kind in FAULTS}
        assert causes <= {
            *((kind, "output-zero") for kind in ("zeros", "zeros=real", "zeros=part")),
            *((kind, "output-frozen") for kind in ("frozen", "frozen=0", "frozen=2")),
            *((kind, "output-mismatch") for kind in ("wrong", "drift")),
            ("nan", "output-nan"),
            ("first-run-only", "output-drift"),
        }


@pytest.mark.parametrize("name", PUBLIC.split())
def test_public_models(public_models, name):
    check(public_models / f"{name}.tflite", (HEALTHY, *FAULTS))


@pytest.mark.slow
@pytest.mark.parametrize("name", HEALTHY_ONLY.split())
def test_public_models_raise_no_false_alarm(public_models, name):
    check(public_models / f"{name}.tflite", (HEALTHY,))


@pytest.mark.parametrize("name", ["int16_einsum", "offset_buffers_group_norm"])
def test_models_that_ignore_their_input_do_not_pass(public_models, name):
    (trial,) = trials(public_models / f"{name}.tflite", 0, (HEALTHY,))
    assert trial.is_blind
