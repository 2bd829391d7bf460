"""Why there is no zero-copy path."""

from hil.runtime.errors import TfLiteError


class DmaBufError(TfLiteError):
    """This kernel, device or delegate cannot do what was asked."""


class NotDmaBufError(DmaBufError):
    """The memory is ordinary memory."""


class DeviceAccessError(DmaBufError):
    """This user may not open the device."""


class FormatError(DmaBufError):
    """The delegate does not convert this camera format."""


def from_os_error(action: str, error: OSError) -> DmaBufError:
    kind = DeviceAccessError if isinstance(error, PermissionError) else DmaBufError
    return kind(f"Cannot {action}: {error.strerror}.")
