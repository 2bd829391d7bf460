from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures.models import model_path
from hil.checks import Observation, delegation, ops_resolved
from hil.checks.delegation import DelegateLimits, DelegationExpectation
from hil.model import Model
from hil.protocol.evidence import DelegateOutcome, Evidence
from hil.protocol.files import Blob
from hil.protocol.job import DelegateSpec, Job
from hil.protocol.placement import CpuNode, DelegatedNodes, Placement


def observed(name="classifier_int8", source=None, partitions=1, **taken):
    model = Model.open(model_path(name))
    operators = model.subgraphs[0].operators
    parts = tuple(DelegatedNodes(key, key, tuple(nodes), partitions if nodes else 0) for key, nodes in taken.items())
    rest = tuple(CpuNode(op.index, op.name) for op in operators if not any(op.index in each for each in taken.values()))
    job = Job(Blob("", 0), (), tuple(DelegateSpec(key, key) for key in taken))
    evidence = Evidence(placement=Placement(len(operators), parts, rest), unresolved_ops=())
    return Observation(job, evidence, model, Model.open(model_path(source)) if source else model)


def codes(verdict):
    return [cause.code for cause in verdict.causes]


@pytest.mark.parametrize(
    "expectation", [DelegationExpectation(), DelegationExpectation({"vx": DelegateLimits(max_partitions=1)})]
)
def test_the_first_delegate_must_take_a_node_unless_a_count_says_otherwise(expectation):
    seen = observed(vx=[], xnnpack=range(9))
    assert codes(delegation.CHECK.judge(expectation, seen)) == ["nothing-delegated"]
    assert delegation.CHECK.judge(DelegationExpectation({"vx": DelegateLimits(nodes=0)}), seen).outcome == "pass"
    assert delegation.CHECK.judge(expectation, observed(vx=range(9), xnnpack=[])).outcome == "pass"


@given(st.sets(st.integers(0, 8), min_size=1), st.integers(0, 9), st.integers(1, 3), st.integers(1, 3))
def test_each_limit_holds_exactly_at_its_value(nodes, limit, partitions, most):
    seen = observed(vx=sorted(nodes), partitions=partitions)
    for limits, holds in (
        (DelegateLimits(nodes=limit), len(nodes) == limit),
        (DelegateLimits(min_nodes=limit), len(nodes) >= limit),
        (DelegateLimits(min_share=limit / 9), len(nodes) >= limit),
        (DelegateLimits(max_partitions=most), partitions <= most),
    ):
        assert (delegation.CHECK.judge(DelegationExpectation({"vx": limits}), seen).outcome == "pass") == holds


def test_a_compiled_models_share_is_of_its_sources_ops():
    whole = observed("classifier_neutron", "classifier_int8", neutron=[0], xnnpack=[1])
    assert delegation.CHECK.judge(DelegationExpectation(), whole).figures["share"] == pytest.approx(8 / 9)
    poor = observed("classifier_neutron_partial", "classifier_int8", neutron=[0])
    verdict = delegation.CHECK.judge(DelegationExpectation({"neutron": DelegateLimits(min_share=0.8)}), poor)
    assert (codes(verdict), verdict.figures["share"]) == (["cpu-fallback"], pytest.approx(2 / 9))


def test_xnnpack_counts_as_the_cpu():
    seen = observed(vx=range(7), xnnpack=[7])
    verdict = delegation.CHECK.judge(DelegationExpectation(cpu_ops=("softmax",)), seen)
    assert verdict.summary.endswith("on the CPU: FULLY_CONNECTED (node 7)")
    assert "cpu_ops: [FULLY_CONNECTED, SOFTMAX]" in verdict.causes[0].remedy
    assert delegation.CHECK.judge(DelegationExpectation(cpu_ops=("SOFTMAX", "FULLY_CONNECTED")), seen).outcome == "pass"


def test_called_subgraphs_count():
    seen = observed(vx=range(9))
    body = Placement(1, (), (CpuNode(8, "SOFTMAX"),))
    seen = replace(seen, evidence=replace(seen.evidence, placement=replace(seen.evidence.placement, subgraphs=(body,))))
    verdict = delegation.CHECK.judge(DelegationExpectation(cpu_ops=()), seen)
    assert (codes(verdict), verdict.figures["share"]) == (["cpu-fallback"], 0.9)


def test_an_undone_delegate_never_passes():
    seen = observed(vx=[], xnnpack=[])
    seen = replace(seen, evidence=replace(seen.evidence, delegates=(DelegateOutcome("vx", "undone"),)))
    assert codes(delegation.CHECK.judge(DelegationExpectation({"vx": DelegateLimits(min_nodes=0)}), seen)) == [
        "delegate-rollback"
    ]


def test_what_was_not_collected_does_not_pass():
    seen = replace(observed(), evidence=Evidence())
    assert delegation.CHECK.judge(DelegationExpectation(), seen).outcome == "fail"
    assert ops_resolved.CHECK.judge(None, seen).outcome == "fail"


def test_every_unresolved_op_is_named():
    seen = replace(observed(), evidence=Evidence(unresolved_ops=("FlexErf", "NeutronGraph")))
    assert ops_resolved.CHECK.judge(None, seen).summary == "2 unresolved ops: FlexErf, NeutronGraph"


def test_a_variant_with_fewer_ops_than_its_source_can_be_wholly_delegated():
    seen = observed("classifier_twin_float", "classifier_float16", vx=range(9))
    assert delegation.CHECK.judge(DelegationExpectation(), seen).figures["share"] == 1


def test_a_low_share_of_a_compiled_model_without_its_source_asks_for_the_source():
    seen = observed("classifier_neutron", neutron=[0])
    verdict = delegation.CHECK.judge(DelegationExpectation({"neutron": DelegateLimits(min_share=0.75)}), seen)
    assert "With no source model" in verdict.causes[0].remedy
