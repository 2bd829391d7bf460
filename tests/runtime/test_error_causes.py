"""An error that the runtime words itself reaches diagnosis as data, from a real job."""

from dataclasses import replace

import pytest

from fixtures.models import model_path
from hil.diagnosis.diagnose import diagnose
from hil.model import Model
from hil.protocol.job import CustomOp, DelegateSpec
from tests.runtime.jobs import XNNPACK, make_job, stand_in


def cause_without_the_wording(runner, model, *chain, **keys):
    job = make_job(model, *chain, **keys)
    evidence = runner.run(job)
    outcomes = tuple(replace(each, error=each.error and "reworded") for each in evidence.delegates)
    reworded = replace(evidence, error="reworded", delegates=outcomes)
    return diagnose(job, reworded, Model.open(model_path(model)))[0].code


@pytest.mark.parametrize(
    ("model", "keys", "code"),
    [
        ("classifier_int8", {"library": "/missing.so"}, "library-missing"),
        ("classifier_int8", {"library": "libm.so.6"}, "library-missing"),
        ("classifier_int8", {"library": "libm.so.6", "engine": "litert"}, "library-missing"),
        ("custom_op", {"custom_ops": (CustomOp("Softsign", "libm.so.6", "Register_X"),)}, "unresolved-custom-op"),
    ],
)
def test_a_library_that_cannot_serve(wheel, model, keys, code):
    assert cause_without_the_wording(wheel, model, **keys) == code


@pytest.mark.parametrize("library", ["/missing.so", "libm.so.6", None])
def test_a_delegate_that_is_not_there(newest, library):
    assert (
        cause_without_the_wording(newest, "classifier_int8", DelegateSpec("x", library=library)) == "delegate-missing"
    )


@pytest.mark.parametrize("chain", [("neutron", "vx"), ("qnn", "neutron")])
def test_delegates_that_cannot_be_in_this_order(newest, chain):
    assert cause_without_the_wording(newest, "classifier_neutron", *map(stand_in, chain)) == "delegate-order"


def test_a_delegate_that_cannot_be_fenced(newest, wheel):
    ignoring = stand_in("vx", fault="ignore-fence", exclude_nodes=(3,))
    assert cause_without_the_wording(newest, "classifier_int8", ignoring) == "unsupported"
    assert cause_without_the_wording(wheel, "classifier_int8", replace(XNNPACK, exclude_nodes=(1,))) == "unsupported"
