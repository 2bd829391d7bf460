"""The sweep, with a few probes of its own, on stand-ins that go wrong at one op."""

import numpy as np
import pytest

from fixtures.neutron_converter import COMMAND
from hil.errors import UsageError
from hil.lab.inventory import load_inventory
from hil.model import Model
from hil.ops.probe import BuiltProbe, OpProbe
from hil.runner import sweep
from hil.runner.sweep import Sweep
from hil.surgery.graph import DraftGraph, options
from tests.support.project import simulated

pytestmark = pytest.mark.slow


def probe(names, size, dtype="int8"):
    """A chain of elementwise ops, each with a constant."""

    def build():
        random, graph = np.random.default_rng(size), DraftGraph()
        details = {"scale": 0.05} if dtype == "int8" else {}
        value = graph.input("x", dtype, (1, size), **details)
        for name in names.split("+"):
            other = graph.constant("other", random.integers(-30, 30, (1, size)).astype(dtype), **details)
            before, value = value, graph.tensor("y", dtype, (1, size), **details)
            graph.op(name, [before, other], [value], options(name.title()) if len(name) == 3 else None)
        graph.outputs.append(value)
        return BuiltProbe(graph, (random.integers(-40, 40, (1, size)).astype(dtype),))

    return OpProbe(names, dtype, f"{size} values", build)


PROBES = [probe(op, size) for op in ("ADD", "MUL", "SUB", "ADD+SUB") for size in (16, 33)]
PROBES += [probe("ADD", 16, "float32"), probe("MAXIMUM", 16)]


@pytest.fixture
def lab(project, monkeypatch):
    monkeypatch.setenv("HIL_STATE_DIR", str(project.folder / "state"))

    def sweep_on(delegate, names="a", fault="sleep=0", **keys):
        boards = {name: simulated("imx95", delegate, env={"STANDIN_FAULT": fault}) for name in names}
        inventory = load_inventory(project.boards(**boards))
        return Sweep(inventory, inventory.board("a"), {"delegates": [delegate], **keys})

    return sweep_on


def results(table):
    return {(row.op, row.dtype, row.result) for row in table.probes}


@pytest.fixture
def batches(monkeypatch):
    """The board and the size of each batch that ran."""
    seen, real = [], sweep.probe_batch

    def spy(probes, job, compiler, session):
        seen.append((session.board.name, len(probes)))
        return real(probes, job, compiler, session)

    monkeypatch.setattr(sweep, "probe_batch", spy)
    return seen


@pytest.mark.parametrize(
    ("fault", "result"), [("wrong", "wrong"), ("crash", "crashed"), ("hang", "timeout"), ("refuse", "failed")]
)
def test_a_fault_of_one_op_is_pinned_on_its_probes_alone(lab, tmp_path, fault, result):
    few = [each for each in PROBES if each.description == "16 values"]
    keys = {"compile": [*COMMAND, "--fault", f"{fault}@MUL"], "timeout_s": 1, "first_invoke_timeout_s": 20}
    if fault == "hang":
        few, keys["first_invoke_timeout_s"] = few[1:3], 4
    table = lab("neutron", **keys).run(few, tmp_path)
    expected = {("MUL", "int8"): result, ("ADD", "float32"): "refused", ("MAXIMUM", "int8"): "refused"}
    assert [row.result for row in table.probes] == [expected.get((each.op, each.dtype), "right") for each in few]
    (file,) = (row.file for row in table.probes if row.file)
    assert [op.name for op in Model.open(tmp_path / file).operators()] == ["MUL"]


def test_a_healthy_board_takes_one_job_for_each_type(lab, tmp_path, batches):
    table = lab("vx").run(PROBES[:-1], tmp_path)
    assert ({row.result for row in table.probes}, table.simulated, len(batches)) == ({"right"}, True, 2)


def test_a_wrong_result_of_a_pattern_is_not_put_down_to_its_hidden_rounding(lab, tmp_path):
    assert results(lab("vx", fault="wrong=12").run(PROBES[6:8], tmp_path)) == {("ADD+SUB", "int8", "wrong")}


@pytest.mark.parametrize("fault", ["frozen", "first-run-only"])
def test_a_board_that_is_right_only_once_is_wrong(lab, tmp_path, fault):
    assert results(lab("vx", fault=fault).run(PROBES[:2], tmp_path)) == {("ADD", "int8", "wrong")}


@pytest.mark.parametrize(("fault", "words"), [("segfault@3", "crashed"), ("wrong@3", "MUL was")])
def test_a_fault_that_no_probe_has_alone_is_told_and_blamed_on_none(lab, tmp_path, fault, words):
    table = lab("vx", fault=fault).run(PROBES[:6], tmp_path)
    assert {row.result for row in table.probes} == {"right"}
    (told,) = table.only_together
    assert words in told


def test_an_interrupted_sweep_resumes_and_the_table_is_remembered(lab, tmp_path, batches, monkeypatch):
    spy = sweep.probe_batch

    def interrupt_the_second(*arguments):
        if batches:
            raise KeyboardInterrupt
        return spy(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(sweep, "probe_batch", interrupt_the_second)
        with pytest.raises(KeyboardInterrupt):
            lab("vx").run(PROBES[:-1], tmp_path)
    assert lab("vx").remembered() is None
    table = lab("vx").run(PROBES[:-1], tmp_path)
    assert batches == [("a", 1), ("a", 8)]
    assert lab("vx").remembered() == table
    assert lab("vx", fault="sleep=1").remembered() is None, "that is other software"


def test_an_idle_sibling_shares_the_work(lab, tmp_path, batches):
    table = lab("vx", "ab", "wrong,compile=200").run(PROBES[:6], tmp_path)
    assert ({row.result for row in table.probes}, {board for board, _ in batches}) == ({"wrong"}, {"a", "b"})


def test_a_broken_set_up_is_not_blamed_on_each_probe(lab, tmp_path):
    with pytest.raises(UsageError, match="every probe fails"):
        lab("neutron", compile=["false", "{input}", "{output}"]).run(PROBES, tmp_path)
    with pytest.raises(UsageError, match="nothing can be probed"):
        lab("vx", fault="no-such-fault").run(PROBES, tmp_path)
