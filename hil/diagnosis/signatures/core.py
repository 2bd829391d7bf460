"""TFLite itself, benchmark_model, and the XNNPACK, GPU and NNAPI delegates."""

from hil.diagnosis import remedies
from hil.diagnosis.signatures.signature import DELEGATE_KERNEL, LogSignature, Role

_CPU_NODE = rf"node number (?P<node>\d+) \((?!{DELEGATE_KERNEL}\))(?P<op>[^()\n]+)\) failed to (?P<step>prepare|invoke)"
_NO_KERNEL = r"unresolved custom op|not supported by this interpreter"
_WRONG_THREAD = r"gpudelegate must run on the same thread"
_CHECK_THE_NODE = "Check the node's types and shapes, and the inputs' values. A newer TFLite may take more types."

SIGNATURES = (
    LogSignature(
        "bad-model",
        r"model provided has model identifier|model is not a valid flatbuffer|model provided must have at least"
        r"|mmap of size 0 requested",
        "The file is not a whole TFLite model.",
        "Run `hil inspect` on it, and copy or convert it again.",
    ),
    LogSignature(
        "bad-model",
        r"could not open '(?P<path>[^'\n]{1,300})'|failed to mmap model",
        "TFLite could not read the model file.",
        "Check its path and permissions on the board.",
    ),
    LogSignature(
        "bad-model",
        r"failed to load model",
        "The program could not load its model.",
        "Check the file's path, and run `hil inspect` on it.",
        Role.SYMPTOM,
    ),
    LogSignature(
        "bad-model",
        r"tensor (?P<tensor>\d+) (?:has invalid (?:quantization|sparsity) parameters|is invalidly specified)",
        "TFLite rejects how the file describes tensor {tensor}.",
        "Convert the model again with a current converter. `hil inspect` shows what is wrong.",
    ),
    LogSignature(
        "op-version",
        r"didn't find op for builtin opcode '(?P<op>\w+)' version '(?P<version>\d+)'",
        "This TFLite has no version {version} of {op}.",
        remedies.OP_VERSION,
    ),
    LogSignature(
        "op-version",
        r"op builtin_code out of range: (?P<code>\d+)",
        "This TFLite is older than builtin op {code}.",
        remedies.OP_VERSION,
    ),
    LogSignature(
        "op-version",
        r"unsupported data type (?P<type>\d+) in tensor",
        "This TFLite is older than tensor type {type}.",
        remedies.OP_VERSION,
    ),
    LogSignature(
        "missing-constants",
        r"input tensor (?P<tensor>\d+) lacks data",
        "Tensor {tensor} has no data. TFLite's C API up to 2.20 misses constants stored after the flatbuffer.",
        "Load the model through `hil.runtime`, which moves them inside, or export it without buffer offsets.",
    ),
    LogSignature(
        "flex-op",
        r"tensorflow op(?:\(s\), included in the given model, is\(are\)|s are) not supported by this interpreter",
        "The model needs TensorFlow's own kernels, and no Flex delegate is active.",
        remedies.FLEX,
    ),
    LogSignature(
        "flex-op",
        r"'(?P<op>tf\.\w{1,60})' op is neither a custom op nor a flex op",
        "The converter has no builtin op for {op}.",
        "Rewrite it with ops that TFLite has. SELECT_TF_OPS converts it too, but it then needs the Flex delegate.",
    ),
    LogSignature(
        "unresolved-custom-op",
        r"custom op(?:erator)? '?(?P<op>[\w.:-]{1,80})'? (?:isn't|is not) supported",
        "TFLite has no kernel for the custom op {op}.",
        remedies.CONVERT_CUSTOM_OP,
    ),
    LogSignature(
        "unresolved-custom-op",
        r"some ops in the model are custom ops|for which you will need custom implementations",
        "The converter met ops that TFLite has no kernel for.",
        remedies.CONVERT_CUSTOM_OP,
    ),
    LogSignature(
        "unresolved-custom-op",
        r"didn't find custom op for name '(?P<op>[^'\n]{1,80})'",
        "No kernel or delegate runs {op}.",
        remedies.CUSTOM_OP,
    ),
    LogSignature(
        "unresolved-custom-op",
        r"encountered an unresolved custom op",
        "A custom op has no kernel and no delegate took it. `hil inspect` names it.",
        remedies.CUSTOM_OP,
    ),
    LogSignature(
        "dynamic-shapes",
        r"only supports static-sized tensors with a graph that has dynamic-sized tensors",
        "The delegate needs fixed shapes, and the model computes some while it runs.",
        remedies.DYNAMIC_SHAPES,
    ),
    LogSignature(
        "dynamic-shapes",
        r"xnnpack delegate failed to reshape",
        "XNNPACK could not follow a shape that changes at run time.",
        remedies.DYNAMIC_SHAPES,
    ),
    LogSignature(
        "delegate-order",
        r"modifygraphwithdelegate is disallowed when graph is immutable",
        "This TFLite allows no delegate after one that needs fixed shapes.",
        "Apply that delegate last, or update TFLite.",
    ),
    LogSignature(
        "bad-input",
        r"custom allocation is too small for tensor idx: (?P<tensor>\d+)",
        "The buffer given for tensor {tensor} is smaller than the tensor.",
        "Allocate at least the tensor's size in bytes, aligned to 64.",
    ),
    LogSignature(
        "bad-input",
        r"cannot set tensor: |cannot copy to a tensorflowlite tensor",
        "The data given to the interpreter is not of the input's type or shape.",
        "`hil inspect` shows each input's type, shape and quantisation.",
    ),
    LogSignature(
        "delegate-missing",
        r"can ?not open opencl library|opencl library not loaded|gpu acceleration is unsupported on this platform",
        "The GPU delegate finds no OpenCL here.",
        "Install the vendor's OpenCL driver, so that libOpenCL.so can be loaded. An app for Android 12 or later must "
        'also declare it in its manifest: <uses-native-library android:name="libOpenCL.so" android:required="false"/>.',
        unless=r"initial\w+ opengl-based api|gpudelegate invoke: ",  # either shows that OpenGL took its place
    ),
    LogSignature(
        "wrong-thread",
        _WRONG_THREAD,
        "The GPU delegate was invoked on another thread than the one that created it. No node is at fault.",
        "Create the delegate, build the interpreter and invoke it on one thread (in Dart, in one isolate).",
    ),
    LogSignature(
        "delegate-missing",
        r"couldn't open kernel device",
        "Mesa's Teflon delegate finds no NPU.",
        "Load the NPU's kernel driver (etnaviv or rocket), and check that this user may open its node under /dev/dri "
        "or /dev/accel.",
    ),
    LogSignature(
        "delegate-missing",
        r"no supported opencl platform|no gpu on current platform|opencl is not supported|egl_?(?:bad|not)_?\w+"
        r"|(?:clgetplatformids|clgetdeviceids) returned|no egl error, but egl\w+ failed",
        "The GPU delegate cannot reach a GPU through OpenCL or EGL.",
        "Install the GPU's driver, and check with `clinfo` that this user can reach it.",
        unless=r"initial\w+ open[cg]l-based api",
    ),
    LogSignature(
        "delegate-missing",
        r"could not find the specified nnapi accelerator|nnapi delegate requested but no accelerators",
        "NNAPI has no such accelerator on this device.",
        "Name one of the accelerators that the device has, or use the vendor's own delegate.",
    ),
    LogSignature(
        "delegate-failed",
        r"failed to create xnnpack runtime",
        "XNNPACK accepted a node and then could not build it, as happens with a degenerate quantisation scale.",
        remedies.BISECT,
        Role.GENERAL,
    ),
    LogSignature(
        "delegate-failed",
        r"gpudelegate (?:init|invoke|prepare): (?!delegate is not initialized)(?P<why>.{0,200})",
        "The GPU delegate failed: {why}",
        remedies.BISECT,
        unless=_WRONG_THREAD,
    ),
    LogSignature(
        "delegate-failed",
        r"failed to delegate (?P<op>\w{1,60}) node #(?P<node>\d+)",
        "XNNPACK accepted node {node} ({op}), and then could not build it.",
        "Keep XNNPACK off it with `exclude_nodes: [{node}]`.",
    ),
    LogSignature(
        "delegate-failed",
        r"failed to (?:build program executable|compile (?:fragment |compute )?shader)"
        r"|clbuildprogram.{0,40}(?:fail|error)",
        "The GPU's driver rejects a kernel that the delegate generated.",
        remedies.BISECT,
    ),
    LogSignature(
        "delegate-failed",
        r"nn api returned error (?P<error>\w+)",
        "The NNAPI driver returned {error}.",
        remedies.BISECT,
        Role.GENERAL,
    ),
    LogSignature(
        "delegate-failed",
        rf"node number \d+ \((?P<kernel>{DELEGATE_KERNEL})\) failed to (?P<step>prepare|invoke)",
        "{kernel} failed to {step}.",
        remedies.BISECT,
        Role.SYMPTOM,
        unless=_WRONG_THREAD,
    ),
    LogSignature(
        "delegate-failed",
        r"fail(?:ed)? to (?:apply|load|create|modify graph with) [\w ]{0,30}(?:delegate|xnnpack)"
        r"|error applying delegate|delegate (?:kernel was|is) not initialized",
        "A delegate could not be created or applied.",
        "Look for the delegate's own message above that line; raise its log level if there is none.",
        Role.SYMPTOM,
    ),
    LogSignature(
        "op-failed",
        _CPU_NODE,
        "The CPU kernel of node {node} ({op}) failed to {step}.",
        _CHECK_THE_NODE,
        Role.SYMPTOM,
        unless=_NO_KERNEL,
    ),
    LogSignature(
        "op-failed",
        r"lite/kernels/\w{1,60}\.cc:\d+ ",
        "A CPU kernel refused its node.",
        _CHECK_THE_NODE,
        Role.SYMPTOM,
        needs=_CPU_NODE,
        unless=_NO_KERNEL,
    ),
    LogSignature(
        "nothing-delegated",
        r"though (?P<delegate>\w+) delegate is explicitly applied, the model graph will not be executed",
        "The {delegate} delegate took no node, so the model runs on the CPU.",
        remedies.WHY_NOT_TAKEN,
        Role.GENERAL,
    ),
    LogSignature(
        "cpu-fallback",
        r"disallowed cpu fallback detected",
        "Full delegation was required, and some nodes stayed on the CPU.",
        "`hil run` lists those nodes.",
        Role.GENERAL,
    ),
    LogSignature(
        "threads-ignored",
        r"interpreter\w{0,20}(?:->|\.)setnumthreads\((?![01]\))(?P<threads>[\w.]{1,40})",
        "The thread count is set on a built interpreter. XNNPACK sized its pool before that, and keeps it.",
        remedies.THREADS,
        needs="xnnpack",
    ),
    LogSignature(
        "bad-input",
        r"unconsumed cmdline flags: (?P<flags>.{1,200})",
        "benchmark_model ignored these flags: {flags}",
        "Check their spelling against `benchmark_model --help`, and write each as --name=value.",
        Role.NOTE,
    ),
)

MISLEADING = (
    # The GPU delegate has several ways to load OpenCL, and says so if all of them fail.
    r"trying icd loader",
    # TensorFlow looks for CUDA when it is imported, and TFLite has no use for it.
    r"dso_loader\.cc|stream_executor/|tf-trt warning",
)

HARMLESS = (
    *MISLEADING,
    r"access denied finding property|didn't load native library",
    r"initialized tensorflow lite runtime",
    r"created tensorflow lite (?:xnnpack )?delegate for",
    r"created interpreter",
    r"initialized open[cg]l-based api",
    r"created \d+ gpu delegate kernels",
    r"falling back to opengl",
    r"can not open opencl library|opencl library not loaded",
    r"following operations are not supported by gpu delegate",
    r"operations will run on the gpu",
    r" delegate created\.",
    r"applied \w+ delegate, and the model graph will be",
    r"inference timings in us",
    r"count=\d+ (?:first|curr)=",
    r"memory footprint (?:delta|\(mb\))",
    r"profiling info for ",
    r"outputdiff\[\d+\]",
    r"loaded model ",
)
