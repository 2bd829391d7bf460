"""LiteRT's tensor buffers over pretended dma-bufs. tests/virtual_board has a real kernel's."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import pytest

from fixtures.litert import NXP_RELEASE, litert_library
from fixtures.models.ahead_of_time import compile_ahead
from fixtures.models.catalog import classifier
from hil.agent.tasks import execute
from hil.protocol.files import Blob
from hil.protocol.zero_copy import ZeroCopyTask
from tests.litert.test_npu import npu
from tests.runtime.conftest import compiled  # noqa: F401
from tests.runtime.jobs import XNNPACK, make_job
from tests.zero_copy.conftest import kernel, no_allocator  # noqa: F401

pytestmark = pytest.mark.usefixtures("kernel")


class Progress:
    def phase(self, *_):
        pass

    def report(self, **evidence):
        vars(self).update(evidence)


def run(job):
    execute(job, progress := Progress())
    return progress.measurement


def in_a_child(job):
    """A process can hold only one release of LiteRT. A forked one keeps the pretended kernel."""
    with ProcessPoolExecutor(1, get_context("fork")) as child:
        return child.submit(run, job).result(timeout=100)


def measure(path, **fields):
    job = make_job("classifier_int8", XNNPACK, samples=3, task=ZeroCopyTask(path, buffers=2), engine="litert")
    return in_a_child(replace(job, **fields))


def assert_frames_arrive(measured):
    assert [frame.buffer for frame in measured.frames] == [0, 1] * 4
    assert all(frame.shared == frame.copied for frame in measured.frames)
    assert len({frame.shared for frame in measured.frames}) == 3


def test_as_host_memory():
    assert_frames_arrive(measure("cpu"))


def test_as_dma_buf_tensor_buffers_where_the_library_has_them(compiled, capfd):  # noqa: F811
    import ai_edge_litert

    (folder,) = ai_edge_litert.__path__
    library = compiled("litert_dmabuf", "-Wl,--no-as-needed", f"{folder}/libLiteRt.so", f"-Wl,-rpath,{folder}")
    assert_frames_arrive(measure("litert", library=library))
    assert capfd.readouterr().err.count("imported a dma-buf of 3072 bytes") == 2


def test_nxps_release_cannot_cycle_buffers_through_the_npu():
    model = Blob.of_bytes(compile_ahead(classifier("int8"), range(8)))
    job = make_job("classifier_int8", npu(), samples=3, engine="litert", library=str(litert_library(NXP_RELEASE)))
    one, two = (in_a_child(replace(job, model=model, task=ZeroCopyTask("cpu", buffers))) for buffers in (1, 2))
    assert [each.shared == each.copied for each in one.frames] == [True] * 4
    assert "frees the NPU's first input buffer" in two.refusal.message


def test_a_library_without_them_is_refused_by_name():
    assert "was built without DMA-BUF tensor buffers" in measure("litert").refusal.message
    assert "Add 'engine: litert'" in measure("litert", engine="tflite", library="wheel").refusal.message
