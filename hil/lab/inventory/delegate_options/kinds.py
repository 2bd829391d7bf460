"""The options of each kind of delegate."""

from hil.lab.inventory.delegate_options.values import ValueCheck, boolean, numbered, one_of, text, whole

_DSP_MODES = (
    "default",
    "sustained_high_performance",
    "burst",
    "high_performance",
    "power_saver",
    "low_power_saver",
    "high_power_saver",
    "low_balanced",
    "balanced",
)
_BOOLEAN_AS_TYPED = one_of("true", "false", "1", "0")  # QNN's releases differ in the spelling that they take
_GPU_PRIORITY = numbered("auto", "max_precision", "min_latency", "min_memory_usage")

OPTIONS: dict[str, dict[str, ValueCheck]] = {
    "external": {},
    "xnnpack": {"num_threads": whole(1, 1024), "quantized": boolean, "force_fp16": boolean},
    "neutron": {},
    "vx": {
        "allowed_cache_mode": boolean,
        "cache_file_path": text,
        "device_id": whole(0),
        "allowed_builtin_code": whole(0),
        "error_during_init": boolean,
        "error_during_prepare": boolean,
        "error_during_invoke": boolean,
    },
    "qnn": {
        "backend_type": one_of("htp", "dsp", "gpu"),
        "library_path": text,
        "skel_library_dir": text,
        "log_level": numbered("off", "error", "warn", "info", "verbose", "debug"),
        "cache_dir": text,
        "model_token": text,
        "gpu_precision": numbered("model", "fp32", "fp16", "hybrid"),
        "gpu_performance_mode": numbered("default", "high", "normal", "low"),
        "gpu_kernel_repo_dir": text,
        "dsp_performance_mode": numbered(*_DSP_MODES),
        "dsp_pd_session": one_of("unsigned", "signed", "adaptive"),
        "dsp_perf_ctrl_strategy": numbered("manual", "auto"),
        "htp_performance_mode": numbered(*_DSP_MODES, "extreme_power_saver"),
        "htp_precision": numbered("quantized", "fp16"),
        "htp_optimization_strategy": numbered("inference", "fast_prepare", "slowest_prepare"),
        "htp_pd_session": one_of("unsigned", "signed"),
        "htp_perf_ctrl_strategy": numbered("manual", "auto"),
        "htp_device_id": whole(0),
        "htp_use_conv_hmx": _BOOLEAN_AS_TYPED,
        "htp_use_fold_relu": _BOOLEAN_AS_TYPED,
    },
    "hexagon": {
        "skel_library_dir": text,
        "debug_level": whole(0),
        "powersave_level": whole(0),
        "print_graph_profile": boolean,
        "print_graph_debug": boolean,
        "max_delegated_partitions": whole(0, 16),
        "min_nodes_per_partition": whole(0),
    },
    "gpu": {
        "is_precision_loss_allowed": boolean,
        "inference_preference": numbered("fast_single_answer", "sustained_speed", "balanced"),
        "inference_priority1": _GPU_PRIORITY,
        "inference_priority2": _GPU_PRIORITY,
        "inference_priority3": _GPU_PRIORITY,
        "experimental_flags": whole(0, 15),
        "max_delegated_partitions": whole(0),
        "serialization_dir": text,
        "model_token": text,
    },
    "npu": {"dispatch_dir": text, "plugin_dir": text, "cache_dir": text},
    "nnapi": {
        "accelerator_name": text,
        "allow_fp16": boolean,
        "disallow_nnapi_cpu": boolean,
        "execution_preference": one_of("low_power", "fast_single_answer", "sustained_speed"),
        "max_delegated_partitions": whole(0),
    },
}
# LiteRT's GPU accelerator is not the delegate of the same name.
LITERT_OPTIONS = {**OPTIONS, "gpu": {"precision": one_of("fp16", "fp32"), "cache_dir": text, "library_dir": text}}
