"""The runtime's errors, named as edgefirst-tflite names them."""

from typing import Optional

from hil.protocol.evidence import ErrorReason

_DELEGATE_STATUSES = (2, 4, 5, 6)


class TfLiteError(RuntimeError):
    """`status` is the TfLiteStatus, where TFLite returned one. `reason` marks the errors that hil words itself."""

    def __init__(
        self, message: str = "", status: Optional[int] = None, *, reason: Optional[ErrorReason] = None
    ) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class LibraryError(TfLiteError):
    """A shared library, or a symbol in it, cannot be loaded."""


class DelegateError(TfLiteError):
    """A delegate failed."""


class FenceError(DelegateError):
    """The delegate cannot be kept from the nodes of `exclude_nodes`."""

    def __init__(self, message: str) -> None:
        super().__init__(message, reason="cannot-fence")


class InvalidArgumentError(TfLiteError):
    """An index, file, size or mode is wrong, or asks for something that this TFLite cannot do."""


def from_status(message: str, status: int) -> TfLiteError:
    return (DelegateError if status in _DELEGATE_STATUSES else TfLiteError)(message, status)
