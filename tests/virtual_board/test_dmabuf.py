"""DMA-BUF on a real kernel: udmabuf and the vivid camera are real, the vendors' delegates are stand-ins."""

import io
import json
import tarfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from fixtures import standins
from fixtures.models import model_path
from hil.release.runs import load_runs
from hil.surgery.graph import DraftGraph, options, serialize
from tests.support.project import Project

ROOT = Path(__file__).parents[2]


def camera_model():
    """Shrinks a frame. The clock that vivid draws in its corner makes each answer differ."""
    graph = DraftGraph()
    image = graph.input("image", "uint8", (1, 180, 320, 3), scale=1 / 255)
    small = graph.output("small", "uint8", (1, 45, 80, 3), scale=1 / 255)
    window = options("Pool2D", padding=1, strideW=4, strideH=4, filterWidth=4, filterHeight=4)
    graph.op("AVERAGE_POOL_2D", [image], [small], window)
    return serialize(graph)


def case(delegate, fault=None, model="classifier_int8", **zero_copy):
    return {
        "model": "camera.tflite" if "camera" in zero_copy else model_path(model),
        "delegates": [delegate] if delegate else [],
        "env": {"STANDIN_FAULT": fault or ""},
        "expect": {"zero_copy": zero_copy},
        "targets": {"host": {}},
    }


ON_STOCK_NEUTRON = case("stock", model="classifier_neutron", path="cpu")
# Each case, then what its verdict says: the exporter after a pass, else the cause.
PASSING = {
    "camera": (case(None, path="cpu", buffers=2, camera="/dev/video0"), "videobuf2_vmalloc"),
    "cpu": (case("xnnpack", path="cpu", buffers=3), "udmabuf"),
    "vx_camera": (case("vx", path="vx", camera="/dev/video0", camera_format="bgrx"), "videobuf2_vmalloc"),
    "vx_import": (case("vx", path="vx", camera_format="rgba"), "udmabuf"),
    "vx_export": (case("vx", "cycling", path="vx", buffers=2, allocator="delegate"), "udmabuf"),
    "vx_hal": (case("vx", path="hal", camera_format="bgra"), "udmabuf"),
    "neutron": (case("neutron", model="classifier_neutron", path="hal"), "udmabuf"),
    "neutron_copies": (ON_STOCK_NEUTRON | {"env": {"NEUTRON_ENABLE_ZERO_COPY": "0"}}, "udmabuf"),
    "qnn": (case("qnn", path="qnn", buffers=2), "udmabuf"),
}
FAILING = {
    "vx_cycles": (case("vx", path="vx", buffers=2), "stale-buffer"),
    "sync_ignored": (case("vx", "stale-buffer", path="vx"), "stale-buffer"),
    "buffer_unread": (case("neutron", "stale-buffer", "classifier_neutron", path="hal"), "stale-buffer"),
    "neutron_binds_once": (ON_STOCK_NEUTRON, "stale-buffer"),
    "swap_ignored": (case("vx", path="vx", camera_format="bgr"), "format-not-applied"),
    "alpha_first": (case("vx", path="vx", camera_format="argb"), "format-not-applied"),
    "old_pitch": (case("vx", "wrong-pitch", path="vx"), "output-mismatch"),
    "hidden_copy": (case("vx", "hidden-copy", path="vx"), "hidden-copy"),
    "plain_memory": (case("qnn", "memfd", path="qnn"), "not-dma-buf"),
}


@pytest.fixture(scope="module")
def finished(_booted, tmp_path_factory):
    """One run of pytest over SSH for all the cases."""
    _booted.wait_until_up()
    project = Project(tmp_path_factory.mktemp("zero-copy"))
    inventory = YAML(typ="safe").load(_booted.inventory)
    inventory["boards"]["virtual"]["delegates"] = {
        name: {"path": {"push": standins.build(standin, "aarch64")}, "options": settings}
        for name, standin, settings in (
            ("vx", "vx_dmabuf", {}),
            ("neutron", "neutron_dmabuf", {}),
            ("stock", "neutron", {}),
            ("qnn", "qnn", {"backend_type": "htp"}),
        )
    }
    boards = _booted.inventory.with_name("zero-copy.yaml")  # its paths are relative
    boards.write_text(json.dumps(inventory, default=str))
    (project.folder / "camera.tflite").write_bytes(camera_model())
    project.suite(**{name: settings for name, (settings, _) in (PASSING | FAILING).items()})
    run = project.pytest("-m", "zero_copy", f"--hil-boards={boards}", timeout=800)
    (record,) = load_runs([], project.folder / "reports")
    return run, {entry.result.subject.case: entry.result.verdict for entry in record.entries}


@pytest.mark.parametrize("name", PASSING)
def test_frames_reach_the_tensor_through_a_real_dma_buf(finished, name):
    run, verdicts = finished
    assert run.outcomes[f"{name}-host-zero_copy"] == "passed", run
    assert f"of {PASSING[name][1]}," in verdicts[name].summary


@pytest.mark.parametrize("name", FAILING)
def test_what_the_vendors_do_silently_is_caught(finished, name):
    run, verdicts = finished
    assert run.outcomes[f"{name}-host-zero_copy"] == "failed", run
    assert verdicts[name].causes[0].code == FAILING[name][1], run


@pytest.fixture(scope="module")
def observed(_booted):
    """What dmabuf_on_board.py saw of the library, used by itself."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(Path(__file__).with_name("dmabuf_on_board.py"), "main.py")
        for file in (ROOT / "hil").rglob("*.py"):
            if file.parent == ROOT / "hil" or file.relative_to(ROOT).parts[1] in ("model", "protocol", "runtime"):
                tar.add(file, file.relative_to(ROOT))
    _booted.wait_until_up()
    command = "mkdir -p /tmp/dmabuf && cd /tmp/dmabuf && tar x && python3 main.py"
    return json.loads(_booted.shell(command, stdin=archive.getvalue(), timeout_s=400))


def test_an_allocated_buffer_is_shared_with_its_import(observed):
    assert observed["allocated"] == {"exporter": "udmabuf", "size": 8192, "through_import": "shared"}


@pytest.mark.parametrize("api", ["single_plane", "multiplanar"])
@pytest.mark.parametrize(("how", "exporter"), [("exported", "videobuf2_vmalloc"), ("imported", "udmabuf")])
def test_the_camera_fills_dma_bufs_with_its_colour_bars(observed, api, how, exporter):
    bars = ["bfbfbf", "bfbf00", "00bfbf", "00bf00", "bf00bf", "bf0000", "0000bf", "000000"]
    assert observed[api][how] == {"exporter": exporter, "bars": bars}


def test_a_size_that_the_camera_lacks_is_refused(observed):
    assert "cannot give 33x17 RGB3; it offers 320x180 RGB3" in observed["odd_size"]


def test_every_packed_format_has_the_kernel_s_byte_order(observed):
    assert set(observed["blue_bar"].values()) == {"0000bf"}
    assert len(observed["blue_bar"]) == 10


def test_a_device_that_the_user_may_not_open_is_named(observed):
    assert observed["unprivileged"].startswith("DeviceAccessError: Cannot allocate 4096 bytes from /dev/udmabuf")


def test_no_descriptor_and_no_mapping_is_left(observed):
    assert observed["left_over"] == {"descriptors": 0, "mappings": 0}
