from dataclasses import replace

import numpy as np
import pytest

from fixtures.models import model_path
from hil.diagnosis.fewest import fewest_that_fail
from hil.inputs import InputsConfig, make_samples
from hil.inputs.models import open_model
from hil.protocol.evidence import Evidence
from hil.protocol.job import Job
from hil.reduction.generating import RECIPES, is_structure, with_generated_weights
from hil.reduction.piece import ModelPiece
from hil.reduction.symptom import symptom_of
from hil.runner.reference import host_reference


@pytest.mark.parametrize("bad", [(0,), (9,), (2, 3), (1, 4, 8), (10,)])
def test_the_fewest_nodes_need_not_be_neighbours(bad):
    assert fewest_that_fail(range(10), lambda nodes: set(bad) <= set(nodes)) == (() if 10 in bad else bad)


def test_another_error_is_another_fault():
    _, model = open_model(model_path("classifier_int8"))
    failed = Evidence("failed", "allocate", error="Node number 9 (Vx Delegate) failed to prepare.")
    renumbered = replace(failed, error="Node number 1 (Vx Delegate) failed to prepare.")
    others = [
        replace(failed, error="out of memory"),
        replace(failed, phase="invoke"),
        replace(failed, status="crashed"),
    ]
    assert symptom_of(failed, model) == symptom_of(renumbered, model)
    assert symptom_of(failed, model) not in [symptom_of(each, model) for each in others]


@pytest.mark.parametrize("name", ["classifier_int8", "classifier_float16"])
def test_generated_weights_biases_and_scales_are_not_the_real_ones_in_any_order(name):
    file, model = open_model(model_path(name))
    real = ModelPiece(file, make_samples(InputsConfig(random=1), model), ())
    drawn = with_generated_weights(real, RECIPES[0])
    assert host_reference(Job(drawn.file, drawn.samples), keep=False).status == "ok"
    pairs = list(zip(real.graph.tensors, drawn.graph.tensors, strict=True))
    for before, after in (pair for pair in pairs if pair[0].is_constant):
        old, new = (
            np.frombuffer(model.constant(before), before.dtype),
            np.frombuffer(drawn.model.constant(after), after.dtype),
        )
        assert (sorted(old) == sorted(new)) == is_structure(real.graph, before)
        assert len(before.scales) < 2 or not set(before.scales) & set(after.scales)
