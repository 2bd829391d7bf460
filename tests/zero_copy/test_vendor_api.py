"""`DmaBuf` and `CameraAdaptor` answer as edgefirst-tflite's own do, on the same stand-ins."""

import mmap
import os

import edgefirst_tflite
import numpy as np
import pytest

import hil.runtime
from fixtures import standins, tools
from fixtures.models import model_path
from hil.runtime.dmabuf.extension import SIGNATURES
from hil.runtime.dmabuf.formats import FORMATS
from hil.runtime.native import open_library

INPUT, OUTPUT = 0, 24  # graph-wide, in classifier_int8
IMAGE = np.random.default_rng(0).integers(-128, 128, (1, 32, 32, 3), dtype=np.int8)


def interpreter(api, standin, model="classifier_int8"):
    delegates = [api.load_delegate(str(standins.build(standin)), {"fault": "memfd"})] if standin else []
    return api.Interpreter(
        str(model_path(model)), experimental_delegates=delegates, library_path=str(tools.c_library())
    )


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except (RuntimeError, TypeError) as error:
        return type(error).__name__


def side_by_side(program):
    ours = list(program(hil.runtime))
    assert ours == list(program(edgefirst_tflite))
    return ours


def plain_answer():
    plain = interpreter(hil.runtime, None)
    plain.set_tensor(0, IMAGE)
    plain.invoke()
    return plain.get_output_tensor(0).tobytes()


def test_the_stand_in_exports_all_that_is_bound():
    library = open_library(standins.build("vx_dmabuf"), "the stand-in", "no-delegate")
    assert all(hasattr(library, name) for name in SIGNATURES)


@pytest.mark.parametrize("standin", ["vx", "neutron"])
def test_stock_delegates_have_neither(standin):
    def program(api):
        stock = interpreter(api, standin)
        return [stock.dmabuf(), stock.camera_adaptor(), stock.delegate().has_dmabuf]

    assert side_by_side(program) == [None, None, False]


def test_importing_and_exporting():
    def program(api):
        running = interpreter(api, "vx_dmabuf")
        dmabuf, fd = running.dmabuf(), os.memfd_create("frame")
        os.write(fd, IMAGE.tobytes())
        handle = dmabuf.register(fd, IMAGE.nbytes, "readwrite")
        dmabuf.bind_to_tensor(handle, INPUT)
        result, description = dmabuf.request(OUTPUT, "delegate", 10)
        dmabuf.begin_cpu_access(handle, "write")
        dmabuf.end_cpu_access(handle, "write")
        running.invoke()
        dmabuf.sync_for_cpu(OUTPUT)
        with mmap.mmap(dmabuf.fd(result), 10) as answer:
            yield answer[:]
        yield running.get_output_tensor(0).any()
        yield {**description, "fd": description["fd"] == dmabuf.fd(result)}
        yield {**dmabuf.tensor_info(INPUT), "fd": dmabuf.tensor_info(INPUT)["fd"] == fd}
        yield dmabuf.is_supported(), dmabuf.active_buffer(INPUT), dmabuf.active_buffer(5)
        yield (
            dmabuf.set_active(INPUT, handle),
            dmabuf.sync_for_device_by_handle(handle),
            dmabuf.sync_for_cpu_by_handle(result),
        )
        yield dmabuf.is_graph_compiled(), dmabuf.invalidate_graph(), dmabuf.is_graph_compiled()
        yield dmabuf.release(result), dmabuf.unregister(handle), dmabuf.active_buffer(INPUT)
        os.close(fd)

    answer, tensor_filled, *_ = side_by_side(program)
    assert (answer, tensor_filled) == (plain_answer(), False)


def test_mistakes_raise_the_same_errors():
    def program(api):
        dmabuf = interpreter(api, "vx_dmabuf").dmabuf()
        yield attempt(dmabuf.request, INPUT)
        yield attempt(dmabuf.request, INPUT, "mine", 64)
        yield attempt(dmabuf.register, -1, 64)
        yield attempt(dmabuf.register, 0, 64, "both")
        yield attempt(dmabuf.tensor_info, INPUT)
        yield attempt(dmabuf.sync_for_device, -1)
        yield attempt(dmabuf.fd, 7)
        yield attempt(dmabuf.fd, "7")
        yield attempt(dmabuf.unregister, 7)
        yield attempt(dmabuf.set_active, INPUT, 7)

    assert all(error.endswith("Error") for error in side_by_side(program))


def test_neutron_has_only_the_hal_functions():
    def program(api):
        running = interpreter(api, "neutron_dmabuf", "classifier_neutron")
        dmabuf, adaptor = running.dmabuf(), running.camera_adaptor()
        info = dmabuf.tensor_info(INPUT)
        os.pwrite(info.pop("fd"), IMAGE.tobytes(), info["offset"])
        dmabuf.sync_for_device(INPUT)
        running.invoke()
        yield running.get_output_tensor(0).tobytes()
        yield info
        yield attempt(dmabuf.tensor_info, 8), attempt(dmabuf.register, 0, 64), dmabuf.active_buffer(INPUT)
        yield dmabuf.is_graph_compiled(), adaptor.is_format_supported("rgba"), adaptor.input_channels("rgba")
        yield attempt(adaptor.format_info, "rgba"), attempt(adaptor.set_format, INPUT, "rgba"), adaptor.format(INPUT)

    answer, info, *_ = side_by_side(program)
    assert answer == plain_answer()
    assert info["offset"] % mmap.PAGESIZE


def test_every_camera_format():
    def program(api):
        adaptor = interpreter(api, "vx_dmabuf").camera_adaptor()
        for name in FORMATS:
            fourcc = adaptor.fourcc(name.upper())
            yield (
                (adaptor.from_fourcc(fourcc), fourcc, adaptor.input_channels(name), adaptor.is_supported(name)),
                (adaptor.output_channels(name), adaptor.is_format_supported(name), attempt(adaptor.format_info, name)),
            )

    tabled = [(each.name, each.fourcc, each.channels, each.is_packed_rgb) for each in FORMATS.values()]
    assert [first for first, _ in side_by_side(program)] == tabled


def test_setting_a_camera_format(capfd):
    def program(api):
        adaptor = interpreter(api, "vx_dmabuf").camera_adaptor()
        yield adaptor.format(INPUT)
        yield adaptor.set_format(INPUT, "RGBA") or adaptor.format(INPUT)
        yield adaptor.set_formats(INPUT, "xbgr", "bgr") or adaptor.format(INPUT)
        yield adaptor.set_fourcc(INPUT, int.from_bytes(b"AR24", "little")) or adaptor.format(INPUT)
        yield adaptor.set_format_ex(INPUT, "yuyv", 640, 480, True, 0x727272) or adaptor.format(INPUT)

    assert side_by_side(program) == [None, "rgba", "xbgr", "bgra", "yuyv"]
    assert capfd.readouterr().err.count("640x480 letterbox=1 colour=0x727272") == 2


def test_unlike_the_vendor_a_misspelt_format_is_not_rgb():
    assert interpreter(edgefirst_tflite, "vx_dmabuf").camera_adaptor().is_supported("rbga")
    adaptor = interpreter(hil.runtime, "vx_dmabuf").camera_adaptor()
    assert not adaptor.is_supported("rbga")
    assert not adaptor.is_format_supported("rbga")
    assert adaptor.fourcc("rbga") is adaptor.from_fourcc("RBGA") is None
    refused = [
        attempt(adaptor.set_format, INPUT, "rbga"),
        attempt(adaptor.set_formats, INPUT, "rgba", "rbg"),
        attempt(adaptor.set_format_ex, INPUT, "rbga", 1, 1),
        attempt(adaptor.set_fourcc, INPUT, int.from_bytes(b"RBGA", "little")),
        attempt(adaptor.format_info, "rbga"),
        attempt(adaptor.input_channels, "rbga"),
    ]
    assert set(refused) == {"InvalidArgumentError"}
    assert adaptor.format(INPUT) is None


def test_a_number_that_c_cannot_hold_is_not_wrapped_round():
    dmabuf = interpreter(hil.runtime, "vx_dmabuf").dmabuf()
    handle, _ = dmabuf.request(INPUT, "delegate", 64)
    assert attempt(dmabuf.release, handle + 2**32) == "InvalidArgumentError"
