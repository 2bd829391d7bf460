"""Explains the two ways in which TFLite refuses a delegate that needs static shapes, before it even asks it."""

from typing import Optional

from hil.runtime import abi
from hil.runtime.delegates import NativeDelegate
from hil.runtime.errors import TfLiteError
from hil.runtime.placement import Ledger

_UNRESOLVED = ("Encountered unresolved custom op", "Select TensorFlow op", "Regular TensorFlow op")


def mentions_unresolved_op(message: str) -> bool:
    return any(words in message for words in _UNRESOLVED)


def explain_refusal(
    name: str, delegate: NativeDelegate, error: TfLiteError, ledger: Ledger, entry: int
) -> Optional[str]:
    """TFLite's message with the reason added, or None when the delegate failed for a reason of its own."""
    if abi.TfLiteDelegate.from_address(delegate.pointer).flags & abi.FLAG_ALLOW_DYNAMIC_TENSORS:
        return None
    message = str(error)
    # After a rollback the unresolved op comes last, behind the real failure.
    if message.startswith(_UNRESOLVED) and (ops := ", ".join(ledger.unresolved_ops(entry))):
        return (
            f"{message}\n{name} needs static shapes, so TFLite prepares every op before applying it, and nothing has "
            f"supplied {ops} by then. If another delegate does, put that one before {name}."
        )
    if error.status in (abi.APPLICATION_ERROR, None) and message.endswith("without a message.") and ledger.is_dynamic():
        return f"{name} only supports static-sized tensors, and this graph has dynamic-sized tensors."
    return None
