"""LiteRT's CompiledModel: its dispatch libraries, compiler plugins and GPU accelerators."""

from hil.diagnosis import remedies
from hil.diagnosis.signatures.signature import LogSignature, Role

_ONE_BUILD = "Take libLiteRt.so and the vendor's dispatch library and compiler plugin from one LiteRT release."
# After these, LiteRT still logs a count of nodes, but the accelerator runs none.
DISPATCH_UNUSABLE = r"no usable dispatch runtime"
COMPILER_FAILED = r"error: \[apply_plugin\.cc:\d+\]|apply_plugin failed to apply plugin"

SIGNATURES = (
    LogSignature(
        "version-mismatch",
        r"unsupported (?:dispatch runtime|compiler plugin) version|dispatch api with an unsupported version"
        r"|incompatible (?:compiler|dispatch) version",
        "The vendor's library was built for another release of LiteRT.",
        _ONE_BUILD,
        Role.SETUP,
    ),
    LogSignature(
        "version-mismatch",
        r"dispatch api has insufficient capabilities|dispatch api interface not found",
        "The dispatch library lacks functions that this LiteRT needs.",
        _ONE_BUILD,
    ),
    LogSignature(
        "version-mismatch",
        r"bytecode compiled with (?P<model>[\d.]{1,20}), but runtime is (?P<device>\d[\d.]{0,20}\d)",
        "The model was compiled with the vendor's SDK {model}, and the device has {device}.",
        remedies.COMPILE_FOR_DEVICE,
        Role.SETUP,
    ),
    LogSignature(
        "wrong-target",
        r"backend soc mismatch: current (?P<current>[\w-]+), target (?P<target>[\w-]+)",
        "The model is compiled for {target}, and QNN is set up for {current}.",
        remedies.COMPILE_FOR_DEVICE,
    ),
    LogSignature(
        "wrong-target",
        r"(?:unexpected|unsupported|unknown) soc model:? (?P<soc>[\w-]+)",
        "The vendor's library does not know the SoC {soc}.",
        "Check the SoC's name, and use a release of LiteRT and of the vendor's SDK that supports it.",
    ),
    LogSignature(
        "delegate-missing",
        r"no dispatch library found|dispatch library directory option not set|provide the .?dispatchlibrarydir",
        "LiteRT finds no dispatch library, so it cannot reach the NPU.",
        "Put the vendor's libLiteRtDispatch_*.so in a folder, and give LiteRT that folder as its dispatch directory.",
    ),
    LogSignature(
        "delegate-missing",
        r"no compiler plugin found|failed to load plugin at|\] loaded 0 plugins",
        "LiteRT has no usable compiler plugin, so it cannot compile this model for the NPU.",
        "Give LiteRT the folder of the vendor's libLiteRtCompilerPlugin_*.so, or use a model compiled ahead of time.",
        Role.GENERAL,
    ),
    LogSignature(
        "delegate-missing",
        r"no adapters found|failed to create vkinstance|failed to (?:initialize|get or create delegate) webgpu env",
        "LiteRT's WebGPU accelerator finds no usable GPU. On Linux it needs a Vulkan device.",
        "Install a current Vulkan driver and check it with `vulkaninfo`. A warning above may name a feature it lacks.",
    ),
    LogSignature(
        "delegate-missing",
        rf"failed to initialize dispatch api|(?:failed to create a dispatch delegate kernel: )?{DISPATCH_UNUSABLE}",
        "LiteRT's dispatch runtime never started, so no node ran on the NPU, whatever count the log gives.",
        "Check that the dispatch library and the vendor's own libraries can be loaded, and are of the releases that "
        "this LiteRT was built for.",
        Role.SYMPTOM,
    ),
    LogSignature(
        "delegate-failed",
        r"(?:plugin errs|failed to apply compiler plugins):(?! compiler plugin is not conf) ?(?P<why>.{0,200})",
        "The NPU's compiler plugin failed, so the model runs without the NPU. {why}",
        "Read the vendor's own lines above that one. Compiling ahead of time shows the same error on the host.",
        Role.SYMPTOM,
    ),
    LogSignature(
        "delegate-failed",
        r"failed to create (?:litert::ml_drift::)?delegatekernel\w*: ?(?P<why>.{0,200})",
        "LiteRT's GPU accelerator accepted nodes, and then could not build them: {why}",
        remedies.BISECT,
    ),
    LogSignature(
        "npu-fault",
        r"failed to execute invocation context",
        "The dispatch library could not run the compiled graph on the NPU.",
        remedies.NPU_FAULT,
        Role.SYMPTOM,
    ),
    LogSignature(
        "cpu-fallback",
        r"some ops are not accelerated|partitioning yielded \d+ npu islands",
        "The accelerator does not take the whole model, and LiteRT was told not to accept that.",
        "Allow the CPU beside the accelerator (kLiteRtHwAcceleratorCpu), or replace the ops that it refuses.",
        Role.GENERAL,
    ),
    LogSignature(
        "bad-input",
        r"input tensor shape mismatch|output buffer (?:size mismatch|too small)|the given buffer type is not supported"
        r"|new shape (?:rank does not match|is not compatible with) current shape",
        "A buffer or a shape given to LiteRT does not suit its tensor.",
        "Create the buffers from the compiled model's own requirements. `hil inspect` shows the shapes.",
    ),
    LogSignature(
        "delegate-missing",
        r"gpu accelerator could not be (?:dynamically )?loaded and registered",
        "LiteRT could not load its GPU accelerator. A model that may also use the CPU then runs there, with no error.",
        "If you meant to use the GPU, put the accelerator's library beside libLiteRt.so, on the loader's path.",
        Role.NOTE,
    ),
    LogSignature(
        "nothing-delegated",
        r"compiler plugin is not configured|dispatch library directory is not set",
        "LiteRT was not told where the NPU's libraries are, so it leaves the NPU out, with no error.",
        "If you meant to use the NPU, give the environment its dispatch and compiler plugin folders.",
        Role.NOTE,
    ),
    LogSignature(
        "wrong-target",
        r"\] trying plugin: (?P<vendor>\w{1,40})\s{1,4}\[litert_tools:\w{1,20}\] {1,4}failed",
        "apply_plugin has a plugin for {vendor}, and none for the SoC's maker that it was given.",
        "Correct `--soc_manufacturer`, or name that maker's plugin folder in `--libs`.",
    ),
    LogSignature(
        "bad-input",
        r"unknown command line flag '(?P<flag>[\w-]{1,80})'",
        "The program has no flag `{flag}`.",
        "Check the command against the `--help` of this release.",
    ),
    LogSignature(
        "delegate-failed",
        COMPILER_FAILED,
        "LiteRT's apply_plugin could not compile the model.",
        "Read the vendor's own lines above that one, or in the file that it names.",
        Role.SYMPTOM,
    ),
)

# LiteRT looks for every accelerator that it knows, and logs each one that is not there.
MISLEADING = (r"could not load symbol litertregisteraccelerator|litert_shared_library\.h:\d+\]$",)

HARMLESS = (
    *MISLEADING,
    r"npu accelerator could not be loaded and registered",  # logged by every program that asks for no NPU
    r"accelerator(?:\([^()\n]{0,80}\))? registered",
    r"flatbuffer model initialized directly",
    r"compiler plugins were applied successfully",
    r"initializing \w+-based api from graph",
    r"context binary sdk version matches",
)
