"""Decides whether two failures are the same fault."""

import re
from dataclasses import dataclass

from hil.model import Model
from hil.protocol.evidence import Evidence

# Paths, addresses, node numbers and sizes all change as a model shrinks.
_INCIDENTAL = re.compile(r"\S*(/|\.tflite)\S*|0x[0-9a-f]+|-?\d[\d.e+-]*")


@dataclass(frozen=True)
class Symptom:
    status: str  # It is `wrong`, or how the job ended.
    where: str = ""  # This is the delegate, or else the phase.
    words: str = ""


def symptom_of(evidence: Evidence, model: Model) -> Symptom:
    """Return the symptom of a job that failed, crashed or timed out.

    If a delegate failed, use its own error. The job's later errors depend on which other nodes the model has.
    """
    if evidence.status != "failed":
        return Symptom(evidence.status, evidence.phase.removeprefix("first-"), evidence.signal or "")
    if broken := next((each for each in evidence.delegates if each.state in ("failed", "not-created")), None):
        return Symptom("failed", broken.name, _gist(broken.error, model))
    return Symptom("failed", evidence.phase.removeprefix("first-"), _gist(evidence.error, model))


def _gist(error: str, model: Model) -> str:
    """Return the first line of an error without tensor names, paths and numbers, which change as a model shrinks."""
    line = error.strip().partition("\n")[0]
    names = {tensor.name for graph in model.subgraphs for tensor in graph.tensors if tensor.name in line}
    # A short name may also be a word of the message, so only a quoted or a generated one is taken for a name.
    for name in sorted(filter(None, names), key=len, reverse=True):
        line = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "", line) if not name.isalpha() else line
        line = re.sub(rf"(?<=['\"]){re.escape(name)}(?=['\"])", "", line)
    return " ".join(_INCIDENTAL.sub("", line).split())
