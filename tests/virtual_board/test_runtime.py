"""The runtime's calls that depend on the processor's calling convention, on arm64."""

import re
from dataclasses import replace

import pytest

from fixtures import standins, tools
from hil.lab.inventory import load_inventory
from hil.lab.lab import Lab
from hil.protocol.files import Blob
from hil.protocol.job import CustomOp, DelegateSpec
from hil.protocol.tasks import InferTask
from tests.runtime.jobs import XNNPACK, make_job, nodes
from tests.support.project import Project
from tests.support.virtual_board import inventory_entry


def arm64(name):
    return Blob.of_file(standins.build(name, "aarch64"))


@pytest.mark.parametrize("version", ["2.17.1", "2.9.0"])
def test_structs_by_value_callbacks_and_va_lists(virtual_board, tmp_path, version):
    entry = inventory_entry(virtual_board, library={"push": tools.c_library(version, "aarch64")})
    inventory = load_inventory(Project(tmp_path).boards(virtual=entry))
    gpu = DelegateSpec("gpu", "gpu", arm64("gpu"), {"inference_preference": "1"}, exclude_nodes=(1, 2))
    softsign = CustomOp("Softsign", arm64("custom_op"), "Register_SOFTSIGN")
    job = make_job("custom_op", gpu, XNNPACK, custom_ops=(softsign,), task=InferTask(profile=True), timeout_s=300)
    lab = Lab(inventory)
    try:
        with lab.lease(list(inventory.boards.values()), "a test") as session:
            good, unresolved = session.run(job), session.run(replace(job, custom_ops=(), delegates=()))
    finally:
        lab.close()
    assert (good.status, good.engine.version) == ("ok", version), good.error
    assert nodes(good) == {"gpu": (0,), "xnnpack": (2,)}
    assert re.search("is_precision_loss_allowed=-1 inference_preference=1 .* max_delegated_partitions=1", good.log)
    assert ("Softsign" in [each.op for each in good.op_timings]) == (version == "2.17.1")
    assert unresolved.error.endswith("Node number 1 (Softsign) failed to prepare.")
