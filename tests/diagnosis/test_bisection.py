"""The search itself, against a delegate that is only a function of the nodes that it is given."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from hypothesis import given
from hypothesis import strategies as st

from hil.diagnosis.bisection import MOST_NODES, ChainTrial, bisect
from hil.model import Operator, Subgraph
from hil.nodes import NodeResult
from hil.protocol.evidence import Evidence
from hil.protocol.job import DelegateSpec
from hil.protocol.placement import DelegatedNodes, Placement


@dataclass
class Pretended:
    """`wrong` are the nodes that the node comparison would name. None means that nodes cannot be compared."""

    size: int
    is_bad: Callable
    status: str = "ok"
    wrong: set | None = None
    precision_cures: bool = False

    def run(self, chain, with_nodes):
        taken = tuple(node for node in range(self.size) if node not in chain[0].exclude_nodes)
        good = Evidence(placement=Placement(self.size, (DelegatedNodes("npu", "", taken, 1),), ()))
        if chain[0].options or not self.is_bad(set(taken)):
            return ChainTrial(good, None)
        if self.status != "ok":
            return ChainTrial(Evidence(self.status), "bad")
        if not with_nodes or self.wrong is None:
            return ChainTrial(good, "bad")
        wrong = tuple(NodeResult(node, "npu", 40, "40 steps off") for node in taken if node in self.wrong)
        return ChainTrial(good, "bad", wrong_nodes=wrong, has_right_nodes=not wrong)

    def look_inside(self, _chain, _failed):
        return ()

    def at_full_precision(self, chain):
        return (replace(chain[0], options={"precision": "fp32"}),) if self.precision_cures else chain


def search(size, *behaviour, **keys):
    graph = Subgraph(0, "", (), tuple(Operator(node, "ADD", False, 0, 1, (), ()) for node in range(size)), (), ())
    return bisect((DelegateSpec("npu"),), graph, Pretended(size, *behaviour, **keys))


@given(st.integers(1, 600), st.data(), st.sampled_from(["ok", "failed", "crashed", "timeout"]))
def test_one_bad_node_takes_about_log2_runs(size, data, status):
    bad = data.draw(st.integers(0, size - 1))
    found = search(size, lambda taken: bad in taken, status)
    assert [(each.kind, each.nodes) for each in found.culprits] == [("node", (bad,))]
    assert found.working[0].exclude_nodes == (bad,)
    assert found.runs <= math.log2(size) + 4


@given(st.sets(st.integers(0, 49), max_size=MOST_NODES + 5))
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
    def kind(is_bad, wrong):
        return search(9, is_bad, wrong=wrong).culprits[0].kind

    assert [kind(bool, wrong) for wrong in (set(), {0}, None)] == ["drift", "node", "node"]
    assert [kind(lambda taken: len(taken) > 4, wrong) for wrong in (set(), {4}, None)] == ["drift", "node", "drift"]


@given(st.sets(st.integers(0, 599), min_size=1, max_size=20))
def test_nodes_that_the_comparison_names_need_no_search(bad):
    found = search(600, lambda taken: taken & bad, wrong=bad)
    assert (found.working[0].exclude_nodes, found.runs) == (tuple(sorted(bad)), 2)
    assert [(each.nodes, each.error) for each in found.culprits] == [((node,), "40 steps off") for node in sorted(bad)]


def test_full_precision_is_tried_before_any_node_is_excluded():
    found = search(20, lambda taken: 7 in taken, wrong={7}, precision_cures=True)
    assert [(each.kind, each.nodes) for each in found.culprits] == [("precision", (7,))]
    assert (found.working, found.runs) == ((DelegateSpec("npu", options={"precision": "fp32"}),), 2)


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
