"""The messages of `hil.runtime` itself."""

from hil.diagnosis import remedies
from hil.diagnosis.signatures.signature import LogSignature, Role

SIGNATURES = (
    LogSignature(
        "op-version",
        r"cannot read the block-wise quantisation of tensor (?P<tensor>\d+)",
        "This TFLite is too old for the block-wise weights of tensor {tensor}.",
        remedies.OP_VERSION,
    ),
    LogSignature(
        "delegate-order",
        r"(?P<delegate>\b[\w.-]{1,60}) has tflite prepare the original graph too",
        "{delegate} has TFLite prepare the original graph too, so it cannot share a chain with a custom op's owner.",
        "Leave it out, or register the op under `custom_ops`.",
    ),
    LogSignature(
        "unresolved-custom-op",
        r"which should register the custom op|cannot load the library of the custom op"
        r"|did not return a tfliteregistration|the custom op \S{1,200} is spelt",
        "A kernel listed under `custom_ops` could not be registered.",
        "Correct its name, library or symbol there.",
    ),
    LogSignature(
        "bad-input",
        r"graph cache cannot be kept in",
        "The folder for the graph cache cannot be written to.",
        "Choose another `cache_file_path`.",
    ),
    LogSignature(
        "library-missing",
        r"cannot load the tflite library|is not a usable tflite c library|no tflite was found",
        "The board has no TFLite that can be loaded.",
        "Name its TFLite C library as the board's `library`, or install tflite-runtime or ai-edge-litert there.",
        Role.SETUP,
    ),
    LogSignature(
        "library-missing",
        r"cannot load the litert library|is not litert's liblitert|no litert was found|hil supports litert",
        "The board has no LiteRT that hil can use.",
        "Name a supported libLiteRt.so as the board's `litert`, or install the current ai-edge-litert there.",
        Role.SETUP,
    ),
    LogSignature(
        "unsupported",
        r"the litert engine cannot run this model: (?P<why>[^\n]{1,300})",
        "The litert engine cannot run this model: {why}",
        "Leave out `engine: litert`.",
        Role.SETUP,
    ),
    LogSignature(
        "unsupported",
        r"the wheel engine cannot (?P<request>[^.\n]{1,200})",
        "The interpreter of a Python wheel cannot {request}.",
        "Name a TFLite C library as the board's `library`, or in TFLITE_LIBRARY_PATH.",
    ),
    LogSignature(
        "unsupported",
        r"does not export (?P<function>tflite\w+), which is needed for (?P<purpose>[^.\n]{1,200})",
        "This TFLite lacks {function}, which is needed for {purpose}.",
        "Use a newer TFLite library.",
    ),
    LogSignature(
        "unsupported",
        r"exclude_nodes cannot work on (?P<delegate>[^:\n]{1,100})",
        "{delegate} cannot be fenced off from nodes.",
        "Remove its `exclude_nodes`, and change the model instead.",
    ),
)
