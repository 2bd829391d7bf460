"""Chains that cannot work because of what a delegate's flags ask of TFLite, which says little about why."""

from collections.abc import Iterator
from contextlib import contextmanager

from hil.runtime import abi
from hil.runtime.errors import TfLiteError
from hil.runtime.placement import DelegateLedger

_UNRESOLVED = ("Encountered unresolved custom op", "Select TensorFlow op", "Regular TensorFlow op")


def mentions_unresolved_op(message: str) -> bool:
    return any(words in message for words in _UNRESOLVED)


def mentions_rollback(message: str) -> bool:
    return "Restored original execution plan" in message


@contextmanager
def explaining_refusal(name: str, delegate: int, ledger: DelegateLedger, entry: int) -> Iterator[None]:
    """Around applying a delegate: adds the reason to the error, unless the delegate failed for one of its own."""
    static = not abi.TfLiteDelegate.from_address(delegate).flags & abi.FLAG_ALLOW_DYNAMIC_TENSORS
    # Read beforehand, since a rollback also leaves ops unresolved.
    unresolved = ledger.unresolved_ops(entry) if static else ()
    try:
        yield
    except TfLiteError as error:
        message = str(error)
        if unresolved and mentions_unresolved_op(message):
            error.args = (
                f"{message}\n{name} needs static shapes, so TFLite prepares every op before applying it, and nothing "
                f"has supplied {', '.join(unresolved)} by then. If another delegate does, put that one before {name}.",
            )
            error.reason = "delegate-too-early"
        elif static and _is_silent_refusal(error) and ledger.is_dynamic():
            error.args = (f"{name} only supports static-sized tensors, and this graph has dynamic-sized tensors.",)
        raise


@contextmanager
def explaining_allocation(ledger: DelegateLedger, entry: int) -> Iterator[None]:
    try:
        yield
    except TfLiteError as error:
        names = ledger.with_flag(abi.FLAG_REQUIRE_PROPAGATED_SHAPES) if mentions_unresolved_op(str(error)) else []
        if names and not ledger.unresolved_ops(entry):
            error.args = (
                f"{error}\n{names[0]} has TFLite prepare the original graph too, so it cannot be in a chain in which "
                "only a delegate supplies this op. Leave it out, or register the op under custom_ops.",
            )
            error.reason = "prepares-original-graph"
        raise


def _is_silent_refusal(error: TfLiteError) -> bool:
    """The wheels do not pass the status on."""
    if error.status is None:
        return "Node number" not in str(error) and not mentions_rollback(str(error))
    return error.status == abi.APPLICATION_ERROR
