"""Delegates in a row: order, failure, rollback and the fence."""

from dataclasses import replace

import numpy as np
import pytest

from fixtures.models import model_path
from hil.model import Model
from hil.protocol.job import DelegateSpec
from hil.protocol.placement import CpuNode, DelegatedNodes
from tests.runtime import models
from tests.runtime.jobs import XNNPACK, array_of, cpu_nodes, make_job, nodes, stand_in, states


def test_each_delegate_gets_what_the_ones_before_it_left(any_tflite):
    evidence = any_tflite.ok(make_job("healthy_neutron", stand_in("neutron"), stand_in("qnn", exclude_nodes=(0, 5))))
    assert evidence.placement.delegates == (
        DelegatedNodes("neutron", "NeutronDelegate", (1, 3), 2),
        DelegatedNodes("qnn", "TfLiteQnnDelegate", (2, 4), 2),
    )
    assert evidence.placement.undelegated == (CpuNode(0, "QUANTIZE"), CpuNode(5, "DEQUANTIZE"))
    assert [(each.state, each.status) for each in evidence.delegates] == [("applied", 0)] * 2


def test_a_delegate_that_takes_nothing_is_listed_as_such(any_tflite):
    evidence = any_tflite.ok(make_job("classifier_twin_float", stand_in("neutron"), XNNPACK))
    assert evidence.placement.delegates[0] == DelegatedNodes("neutron", "", (), 0)
    assert evidence.placement.delegates[1].kernel == "TfLiteXNNPackDelegate"


def test_two_delegates_with_one_kernel_name_are_told_apart(c_library):
    first = replace(XNNPACK, name="first", exclude_nodes=tuple(range(4, 9)))
    evidence = c_library.ok(make_job("classifier_twin_float", first, XNNPACK))
    assert nodes(evidence) == {"first": (0, 1, 2, 3), "xnnpack": (4, 5, 6, 7, 8)}


def test_a_failure_undoes_the_delegates_before_it(any_tflite):
    chain = (stand_in("neutron"), stand_in("vx", exclude_nodes=(8,)), stand_in("qnn", fault="fail=delegate"), XNNPACK)
    evidence = any_tflite.run(make_job("classifier_int8", *chain))
    assert (evidence.status, evidence.phase, evidence.placement) == ("failed", "delegate:qnn", None)
    assert states(evidence) == [("neutron", "undone"), ("vx", "undone"), ("qnn", "failed")]
    assert evidence.delegates[2].status == (2 if any_tflite.library else None)
    assert "Restored original execution plan" in evidence.error


def test_a_delegate_that_cannot_be_created_does_not_make_its_op_unresolved(each_engine):
    missing = each_engine.run(make_job("classifier_neutron", DelegateSpec("neutron", "neutron", "/no/libneutron.so")))
    assert (states(missing), missing.unresolved_ops) == ([("neutron", "not-created")], None)
    assert missing.error.startswith("Cannot load the delegate /no/libneutron.so: cannot open shared object")
    refused = each_engine.run(make_job("classifier_neutron", stand_in("neutron", fault="fail=create")))
    assert "created no delegate" in refused.delegates[0].error
    no_plugin = each_engine.run(make_job("classifier_int8", DelegateSpec("odd", library="libm.so.6")))
    assert no_plugin.error == "libm.so.6 does not export tflite_plugin_create_delegate."


def test_xnnpack_is_blamed_when_it_fails_only_at_allocation(each_engine):
    evidence = each_engine.run(make_job("rollback_neutron", stand_in("neutron"), XNNPACK))
    assert states(evidence) == [("neutron", "applied"), ("xnnpack", "failed")]
    assert (
        evidence.error == "failed to create XNNPACK runtime\nNode number 9 (TfLiteXNNPackDelegate) failed to prepare."
    )


def test_a_rollback_that_leaves_neutrongraph_bare_is_not_taken_for_a_wrong_order(newest):
    job = make_job("rollback_neutron", stand_in("neutron"), stand_in("xnnpack_static", "external"))
    evidence = newest.run(job)
    assert states(evidence) == [("neutron", "undone"), ("xnnpack_static", "failed")]
    assert evidence.unresolved_ops == ("NeutronGraph",)
    assert evidence.error.endswith("Node number 1 (NeutronGraph) failed to prepare.")


def test_with_the_bad_node_fenced_off_neutron_and_xnnpack_run_together(c_library):
    xnnpack = replace(XNNPACK, exclude_nodes=(2,), options={"quantized": "true"})
    evidence = c_library.ok(make_job("rollback_neutron", stand_in("neutron"), xnnpack))
    assert nodes(evidence) == {"neutron": (1, 3), "xnnpack": (0, 4, 5)}


def test_a_static_delegate_before_the_owner_of_a_custom_op_is_explained(any_tflite):
    evidence = any_tflite.run(make_job("classifier_neutron", stand_in("qnn"), stand_in("neutron")))
    assert evidence.error.startswith("Encountered unresolved custom op: NeutronGraph.")
    assert evidence.error.endswith("supplied NeutronGraph by then. If another delegate does, put that one before qnn.")
    assert evidence.delegates[0].status == (7 if any_tflite.library else None)
    any_tflite.ok(make_job("classifier_neutron", stand_in("neutron"), stand_in("qnn")))


def test_a_delegate_that_needs_a_kernel_for_every_op_is_explained(any_tflite):
    evidence = any_tflite.run(make_job("classifier_neutron", stand_in("neutron"), stand_in("vx")))
    assert (evidence.phase, evidence.unresolved_ops) == ("allocate", ())
    assert "\nvx has TFLite prepare the original graph too" in evidence.error


def test_a_static_delegate_on_a_dynamic_graph_is_explained(any_tflite):
    evidence = any_tflite.run(make_job(models.dynamic_fill(), stand_in("qnn")))
    assert evidence.error == "qnn only supports static-sized tensors, and this graph has dynamic-sized tensors."


@pytest.mark.parametrize("phase", ["create", "delegate", "prepare", "invoke"])
def test_an_optional_delegate_that_fails_is_dropped(each_engine, phase):
    before, failing = stand_in("neutron"), stand_in("qnn", fault=f"dynamic,fail={phase}")
    evidence = each_engine.ok(make_job("healthy_neutron", before, replace(failing, optional=True), XNNPACK))
    without = each_engine.ok(make_job("healthy_neutron", before, XNNPACK))
    assert states(evidence) == [("neutron", "applied"), ("qnn", "dropped"), ("xnnpack", "applied")]
    assert evidence.delegates[1].error
    assert (evidence.placement, evidence.outputs) == (without.placement, without.outputs)
    assert each_engine.run(make_job("healthy_neutron", before, failing, XNNPACK)).status == "failed"


def test_optional_xnnpack_is_dropped_and_neutron_kept(each_engine):
    evidence = each_engine.ok(make_job("rollback_neutron", stand_in("neutron"), replace(XNNPACK, optional=True)))
    assert (states(evidence)[1], nodes(evidence)) == (("xnnpack", "dropped"), {"neutron": (1, 3)})


def test_dropping_the_owner_of_an_op_leaves_it_unresolved(each_engine):
    evidence = each_engine.run(make_job("classifier_neutron", stand_in("neutron", fault="fail=create", optional=True)))
    assert (states(evidence), evidence.unresolved_ops) == ([("neutron", "dropped")], ("NeutronGraph",))


def check_every_cut(runner, model, delegate):
    graph = Model.open(model).subgraphs[0]
    total, job = len(graph.operators), make_job(model, samples=1)
    plain = runner.ok(job).outputs[0]
    taken = set(nodes(runner.ok(replace(job, delegates=(delegate,))))[delegate.name])
    assert len(taken) > total / 3
    for cut in range(1, total):
        for excluded in (range(cut), range(cut, total)):
            evidence = runner.ok(replace(job, delegates=(replace(delegate, exclude_nodes=tuple(excluded)),)))
            assert set(cpu_nodes(evidence.placement)) >= {*excluded, *graph.constant_producers(excluded)}
            for output, expected in zip(evidence.outputs[0], map(array_of, plain), strict=True):
                np.testing.assert_allclose(array_of(output), expected, atol=1e-4 * abs(expected).max())
        # The fence costs the delegate nothing but the excluded nodes and their weights.
        kept = {op.index for op in graph.operators[:cut] if op.name != "DEQUANTIZE"} & taken
        assert kept <= set(nodes(evidence)[delegate.name])


def test_every_cut_point_of_a_float16_model(c_library):
    check_every_cut(c_library, model_path("classifier_float16"), XNNPACK)


def test_the_fence_works_under_the_wheel_engine_too(wheel):
    check_every_cut(wheel, model_path("classifier_float16"), stand_in("vx"))


@pytest.mark.slow
@pytest.mark.exhaustive
def test_every_cut_point_of_a_public_float16_model(newest, public_models):
    check_every_cut(newest, public_models / "mediapipe_face_float16.tflite", XNNPACK)


def test_the_fence_holds_when_a_resize_applies_the_delegate_again(c_library):
    samples = [[np.ones((batch, 4), "float32")] for batch in (1, 2)]
    evidence = c_library.ok(make_job(models.add_one(), stand_in("qnn", exclude_nodes=(0,)), samples=samples))
    assert nodes(evidence) == {"qnn": ()}


def test_the_fence_covers_only_the_entry_subgraph(newest):
    evidence = newest.ok(make_job(models.count_to_ten(), replace(XNNPACK, exclude_nodes=(0,))))
    assert evidence.placement.subgraphs[1].delegates[0].node_indices == (0,)


def test_a_delegate_that_ignores_the_fence_is_refused_by_name(each_engine):
    evidence = each_engine.run(make_job("classifier_int8", stand_in("vx", fault="ignore-fence", exclude_nodes=(3,))))
    assert evidence.error == "exclude_nodes cannot work on vx: it ignores the fence, and took nodes [3]."


def test_an_opaque_delegate_is_placed_but_cannot_be_fenced(newest, compiled):
    opaque = DelegateSpec("stable", library=compiled("opaque"), options={"tflite": newest.library})
    evidence = newest.ok(make_job("classifier_int8", opaque))
    assert evidence.placement.delegates == (DelegatedNodes("stable", "OpaqueKernel", (0,), 1),)
    refused = newest.run(make_job("classifier_int8", replace(opaque, exclude_nodes=(1,))))
    assert refused.error.startswith("exclude_nodes cannot work on stable: it is an opaque delegate")


def test_a_node_that_does_not_exist_is_refused_even_for_an_optional_delegate(newest):
    evidence = newest.run(make_job("classifier_int8", replace(XNNPACK, exclude_nodes=(9,), optional=True)))
    assert evidence.error == "exclude_nodes of xnnpack has node 9, but the nodes of this model run from 0 to 8."


@pytest.mark.parametrize("optional", [False, True])
def test_the_wheel_engine_refuses_what_it_cannot_do_and_says_how_to_get_a_c_library(wheel, optional):
    xnnpack = replace(XNNPACK, optional=optional)
    for chain, reason in (
        ((xnnpack, stand_in("vx")), "apply a delegate after XNNPACK"),
        ((replace(xnnpack, exclude_nodes=(1,)),), "fence XNNPACK off"),
        ((replace(xnnpack, options={"force_fp16": "true"}),), "set XNNPACK's option force_fp16"),
    ):
        error = wheel.run(make_job("classifier_int8", *chain)).error
        assert error.startswith(f"The wheel engine cannot {reason}")
        assert "TFLITE_LIBRARY_PATH" in error
