"""Delegate options, checked on the host."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.errors import UsageError
from hil.lab.inventory.delegate_options import KINDS, check_options
from hil.lab.inventory.delegate_options.kinds import OPTIONS
from hil.runtime.delegates import xnnpack
from hil.runtime.delegates.gpu import GpuOptions
from hil.runtime.delegates.hexagon import HexagonOptions


@pytest.mark.parametrize(
    ("kind", "given", "sent"),
    [
        ("qnn", {"backend_type": "HTP", "htp_performance_mode": "burst"}, ["htp", "2"]),
        ("qnn", {"backend_type": "dsp", "log_level": "3", "htp_use_conv_hmx": "0"}, ["dsp", "3", "0"]),
        ("qnn", {"backend_type": "gpu", "gpu_kernel_repo_dir": "/k", "dsp_encoding_mode": "1"}, ["gpu", "/k", "1"]),
        ("vx", {"allowed_cache_mode": "True", "device_id": "01"}, ["true", "1"]),
        ("gpu", {"inference_priority1": "min_latency", "is_precision_loss_allowed": "1"}, ["2", "true"]),
        ("external", {"Anything": "goes; $(here)"}, ["goes; $(here)"]),
    ],
)
def test_values_are_spelt_as_the_delegate_wants(kind, given, sent):
    assert check_options(kind, given, stock=True) == dict(zip(given, sent, strict=True))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("qnn", {}, "needs the option backend_type"),
        ("qnn", {"backend_type": "npu"}, "must be one of htp, dsp, gpu, not 'npu'"),
        ("qnn", {"backend_type": "htp", "htp_performance_mode": "10"}, r"burst \(2\)"),
        ("qnn", {"backend": "htp"}, "Did you mean 'backend_type'"),
        ("neutron", {"zero_copy": "1"}, "takes no options"),
        ("vx", {"cache_file_path": "/a.nb"}, "Add allowed_cache_mode"),
        ("hexagon", {"print_graph_visualization": "true"}, "Unknown option"),
        ("hexagon", {"max_delegated_partitions": "17"}, "from 0 to 16"),
        ("gpu", {"experimental_flags": "7"}, "Choose one"),
        ("xnnpack", {"num_threads": "0"}, "from 1 to"),
        ("xnnpack", {"num_threads": "²"}, "whole number"),
        ("external", {"key": "a\0b"}, "NUL"),
        ("hexagone", {}, "Did you mean 'hexagon'"),
    ],
)
def test_what_the_vendor_would_ignore_or_abort_on_is_refused(kind, options, message):
    with pytest.raises(UsageError, match=message):
        check_options(kind, options, stock=True)


def test_another_build_may_have_other_keys_but_not_typos_or_wrong_values():
    assert check_options("vx", {"fault": "hang"}, stock=False) == {"fault": "hang"}
    for options in ({"alowed_cache_mode": "true"}, {"DEVICE_ID": "0"}, {"device_id": "first"}):
        with pytest.raises(UsageError):
            check_options("vx", options, stock=False)


def test_the_host_accepts_exactly_what_the_runtime_can_set():
    def fields(struct):
        return {name for name, _ in struct._fields_ if not name.startswith("_")}

    assert set(OPTIONS["gpu"]) == fields(GpuOptions)
    assert set(OPTIONS["hexagon"]) == {*fields(HexagonOptions), "skel_library_dir"}
    assert set(OPTIONS["xnnpack"]) == {*xnnpack.FLAGS, "num_threads"}


@given(st.data(), st.sampled_from(KINDS), st.booleans())
def test_options_are_refused_or_come_out_in_a_form_that_passes_again(data, kind, stock):
    keys = st.sampled_from([*OPTIONS[kind], "other"]) | st.text(max_size=4)
    values = st.sampled_from(["true", "OFF", "1", "-0", "htp", "burst"]) | st.text(max_size=4)
    try:
        checked = check_options(kind, data.draw(st.dictionaries(keys, values, max_size=2)), stock=stock)
    except UsageError:
        return
    assert check_options(kind, checked, stock=stock) == checked
