"""The causes behind the errors that `hil.runtime` raises by itself. Each such error states its reason."""

from collections.abc import Iterator
from typing import NamedTuple

from hil.diagnosis import remedies
from hil.diagnosis.cause import Cause, Code
from hil.diagnosis.log_causes import RankedCause
from hil.diagnosis.signatures import Role
from hil.protocol.evidence import ErrorReason, Evidence


class _Meaning(NamedTuple):
    code: Code
    message: str
    remedy: str
    role: Role = Role.CAUSE


_OLD_LIBRARY = _Meaning(
    "unsupported", "This TFLite lacks a function that the job needs.", "Use a newer TFLite library."
)
# The reasons that are missing here concern one delegate, and chain.py words their causes.
_MEANINGS: dict[ErrorReason, _Meaning] = {
    "blockwise-weights": _Meaning(
        "op-version", "This TFLite is too old for the model's block-wise weights.", remedies.OP_VERSION
    ),
    "prepares-original-graph": _Meaning(
        "delegate-order",
        "A delegate has TFLite prepare the original graph too, so it cannot share a chain with a custom op's owner.",
        "Leave it out, or register the op under `custom_ops`.",
    ),
    "custom-op-kernel": _Meaning(
        "unresolved-custom-op",
        "A kernel listed under `custom_ops` could not be registered.",
        "Correct its name, library or symbol there.",
    ),
    "cache-folder": _Meaning(
        "bad-input", "The folder for the graph cache cannot be written to.", "Choose another `cache_file_path`."
    ),
    "no-tflite": _Meaning(
        "library-missing",
        "The board has no TFLite that can be loaded.",
        "Name its TFLite C library as the board's `library`, or install tflite-runtime or ai-edge-litert there.",
        Role.SETUP,
    ),
    "no-litert": _Meaning(
        "library-missing",
        "The board has no LiteRT that hil can use.",
        "Name a supported libLiteRt.so as the board's `litert`, or install the current ai-edge-litert there.",
        Role.SETUP,
    ),
    "model-not-for-litert": _Meaning(
        "unsupported", "The litert engine cannot run this model.", "Leave out `engine: litert`.", Role.SETUP
    ),
    "needs-c-library": _Meaning(
        "unsupported",
        "The interpreter of a Python wheel cannot do what the case asks.",
        "Name a TFLite C library as the board's `library`, or in TFLITE_LIBRARY_PATH.",
    ),
    "missing-function": _OLD_LIBRARY,
    "no-signature-runner": _OLD_LIBRARY,
    "cannot-fence": _Meaning(
        "unsupported",
        "The delegate cannot be fenced off from nodes.",
        "Remove its `exclude_nodes`, and change the model instead.",
    ),
}


def runtime_findings(evidence: Evidence) -> Iterator[RankedCause]:
    """Each cause quotes its error, and ranks as a line at the end of the job's log would."""
    errors = [(each.reason, each.error) for each in evidence.delegates] + [(evidence.error_reason, evidence.error)]
    for reason, error in dict.fromkeys(errors):
        if reason and (meaning := _MEANINGS.get(reason)):
            cause = Cause(meaning.code, meaning.message, meaning.remedy, tuple(error.strip().splitlines()[:3]))
            yield RankedCause(meaning.role, len(evidence.log), cause)
