"""Delegates as benchmark_model's flags."""

from collections.abc import Mapping
from typing import NamedTuple

from hil.protocol.job import DelegateSpec
from hil.runtime.delegates.qnn import logging_errors

EXTERNAL = "EXTERNAL"
Flags = dict[str, str]


class _BuiltIn(NamedTuple):
    provider: str  # its name in the tool's messages
    kernel: str
    flags: Mapping[str, str]  # for each option that is passed on as it is


_BUILT_IN = {
    "xnnpack": _BuiltIn("XNNPACK", "TfLiteXNNPackDelegate", {"force_fp16": "xnnpack_force_fp16"}),
    "gpu": _BuiltIn(
        "GPU",
        "TfLiteGpuDelegateV2",
        {
            "is_precision_loss_allowed": "gpu_precision_loss_allowed",
            "max_delegated_partitions": "max_delegated_partitions",
            "serialization_dir": "delegate_serialize_dir",
            "model_token": "delegate_serialize_token",
        },
    ),
    "hexagon": _BuiltIn(
        "Hexagon",
        "TfLiteHexagonDelegate",
        {
            "skel_library_dir": "hexagon_lib_path",
            "print_graph_profile": "hexagon_profiling",
            "max_delegated_partitions": "max_delegated_partitions",
            "min_nodes_per_partition": "min_nodes_per_partition",
        },
    ),
    "nnapi": _BuiltIn(
        "NNAPI",
        "TfLiteNnapiDelegate",
        {
            "accelerator_name": "nnapi_accelerator_name",
            "allow_fp16": "nnapi_allow_fp16",
            "disallow_nnapi_cpu": "disable_nnapi_cpu",
            "execution_preference": "nnapi_execution_preference",
            "max_delegated_partitions": "max_delegated_partitions",
        },
    ),
}
PROVIDERS_BY_KERNEL = {each.kernel: each.provider for each in _BUILT_IN.values()}
# The tool always allows quantised models (1), and can add OpenCL only (2) or OpenGL only (4).
_GPU_FLAGS: dict[str, Flags] = {"1": {}, "3": {"gpu_backend": "cl"}, "5": {"gpu_backend": "gl"}}


def provider_of(spec: DelegateSpec) -> str:
    return _BUILT_IN[spec.kind].provider if spec.kind in _BUILT_IN else EXTERNAL


def delegate_flags(spec: DelegateSpec, library: str) -> Flags:
    """Raises ValueError, with the end of a sentence about the tool, for an option that has no flag."""
    if spec.kind not in _BUILT_IN:
        return _external_flags(spec, library)
    # The tool would let the GPU use float16, which the delegate by itself does not.
    flags = {f"use_{spec.kind}": "true"} | ({"gpu_precision_loss_allowed": "false"} if spec.kind == "gpu" else {})
    for key, value in spec.options.items():
        flags |= _option_flags(spec, key, value)
    return flags


def _option_flags(spec: DelegateSpec, key: str, value: str) -> Flags:
    if flag := _BUILT_IN[spec.kind].flags.get(key):
        return {flag: value}
    if (spec.kind, key) == ("gpu", "inference_preference") and value in ("0", "1"):
        return {"gpu_inference_for_sustained_speed": "true" if value == "1" else "false"}
    if (spec.kind, key) == ("gpu", "experimental_flags") and value in _GPU_FLAGS:
        return _GPU_FLAGS[value]
    raise ValueError(f"has no flag for {spec.name}'s option {key}: {value}. Remove it")


def _external_flags(spec: DelegateSpec, library: str) -> Flags:
    for key, value in spec.options.items():
        if not value or {":", ";"} & set(key + value):
            raise ValueError(f"drops {spec.name}'s option {key} if it is empty or holds : or ;. Change it")
    given = logging_errors(spec.options) if spec.kind == "qnn" else spec.options
    options = ";".join(f"{key}:{value}" for key, value in given.items())
    return {"external_delegate_path": library} | ({"external_delegate_options": options} if options else {})
