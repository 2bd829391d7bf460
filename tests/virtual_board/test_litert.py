"""LiteRT's own arm64 builds, pushed to a board that has neither the wheel nor numpy."""

from importlib.metadata import version

import pytest

from fixtures import standins
from fixtures.litert import NXP_RELEASE, litert_library
from fixtures.models import model_path
from fixtures.models.ahead_of_time import compile_ahead
from fixtures.models.catalog import classifier
from tests.support.virtual_board import inventory_entry, results


@pytest.mark.parametrize(
    ("release", "buffers"), [(version("ai-edge-litert"), 2), (NXP_RELEASE, 1)], ids=["current", "nxp"]
)
def test_a_suite_with_the_npu_the_fence_and_a_real_dma_buf(virtual_board, project, release, buffers):
    npu = {"path": {"push": standins.build("litert_dispatch", "aarch64")}}
    library = {"push": litert_library(release, "aarch64")}
    project.boards(virtual=inventory_entry(virtual_board, library=None, litert=library, delegates={"npu": npu}))
    (project.folder / "compiled.tflite").write_bytes(compile_ahead(classifier("int8"), range(2)))
    target = {"model": "compiled.tflite", "delegates": ["npu", {"name": "xnnpack", "exclude_nodes": [2]}]}
    expect = {"delegation": {"npu": {"nodes": 1}}, "zero_copy": {"path": "cpu", "buffers": buffers}}
    case = {"model": model_path("classifier_int8"), "expect": expect, "targets": {"host": target}}
    project.suite({"engine": "litert", "timeout_s": 300}, classifier=case)
    run = project.pytest(timeout=800)
    assert set(run.outcomes.values()) == {"passed"}, run
    found = results(project)
    assert "of udmabuf, path cpu" in found["classifier-host-zero_copy"].verdict.summary
    evidence = found["classifier-host-delegation"].evidence
    assert (evidence.engine.kind, evidence.board.fingerprint.machine) == ("litert", "aarch64")
    assert 2 in [each.node for each in evidence.placement.undelegated]
