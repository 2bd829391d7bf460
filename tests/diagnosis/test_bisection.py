"""The search itself, against a delegate that is only a function of the nodes that it is given."""

import math

from hypothesis import given
from hypothesis import strategies as st

from hil.diagnosis.bisection import MOST_NODES, Trial, bisect
from hil.model import Operator, Subgraph
from hil.protocol.evidence import Evidence
from hil.protocol.job import DelegateSpec
from hil.protocol.placement import DelegatedNodes, Placement


def search(size, is_bad, status="ok", own_error=None):
    graph = Subgraph(0, "", (), tuple(Operator(node, "ADD", False, 0, 1, (), ()) for node in range(size)), (), ())

    def run(chain):
        taken = tuple(node for node in range(size) if node not in chain[0].exclude_nodes)
        good = Evidence(placement=Placement(size, (DelegatedNodes("npu", "", taken, 1),), ()))
        if not is_bad(set(taken)):
            return Trial(good, None)
        return Trial(good if status == "ok" else Evidence(status), "bad")

    return bisect((DelegateSpec("npu"),), graph, run, lambda *_: own_error)


@given(st.integers(1, 600), st.data(), st.sampled_from(["ok", "failed", "crashed", "timeout"]))
def test_one_bad_node_takes_about_log2_runs(size, data, status):
    bad = data.draw(st.integers(0, size - 1))
    found = search(size, lambda taken: bad in taken, status)
    assert [(each.kind, each.nodes) for each in found.culprits] == [("node", (bad,))]
    assert found.working[0].exclude_nodes == (bad,)
    assert found.runs <= math.log2(size) + 4


@given(st.sets(st.integers(0, 49), max_size=9))
def test_several_bad_nodes_are_found_in_order_and_the_chain_then_works(bad):
    found = search(50, lambda taken: taken & bad)
    assert [each.nodes[0] for each in found.culprits] == sorted(bad)[:MOST_NODES]
    excluded = set(found.working[0].exclude_nodes)
    assert excluded == bad if len(bad) < MOST_NODES else excluded >= bad


@given(st.integers(1, 38))
def test_errors_that_add_up_are_drift(tolerated):
    found = search(40, lambda taken: len(taken) > tolerated)
    assert [(each.kind, each.nodes) for each in found.culprits] == [("drift", (tolerated,))]
    assert found.working[0].exclude_nodes == tuple(range(tolerated, 40))


def test_a_nodes_own_error_settles_whether_it_is_bad():
    def kind(is_bad, own_error):
        return search(9, is_bad, own_error=own_error).culprits[0].kind

    assert [kind(bool, own) for own in (1, 40, None)] == ["drift", "node", "node"]
    assert [kind(lambda taken: len(taken) > 4, own) for own in (1, 40, None)] == ["drift", "node", "drift"]


def test_two_nodes_that_fail_only_together():
    found = search(20, lambda taken: {3, 11} <= taken, "crashed")
    assert [(each.kind, each.nodes) for each in found.culprits] == [("combination", (11,))]


def test_a_delegate_that_fails_with_no_node_gets_no_exclusions():
    found = search(20, lambda taken: True, "failed")
    assert ([each.kind for each in found.culprits], found.working) == (["delegate"], None)


@given(st.randoms(use_true_random=False))
def test_a_flaky_delegate_ends_the_search_all_the_same(random):
    found = search(30, lambda taken: random.random() < 0.7)
    assert (found.working is None) == bool(found.last.problem)
    assert found.runs < 45
