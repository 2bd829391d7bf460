"""TensorFlow Lite in pure Python, with the API of edgefirst-tflite. `hil.runtime.compat` has that of tflite_runtime.

The names below load on first use, since arrays need numpy and the harness's own jobs do not.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from hil import __version__
from hil.runtime.errors import DelegateError, InvalidArgumentError, LibraryError, TfLiteError

_HOMES = {
    "CameraAdaptor": "hil.runtime.dmabuf.camera",
    "Delegate": "hil.runtime.delegate_api",
    "DelegateRef": "hil.runtime.delegate_api",
    "DmaBuf": "hil.runtime.dmabuf.vendor",
    "Interpreter": "hil.runtime.interpreter",
    "Metadata": "hil.model.metadata",
    "ModelArchive": "hil.runtime.archive",
    "OpEvent": "hil.runtime.profiler",
    "Profiler": "hil.runtime.profiler",
    "has_archive": "hil.runtime.archive",
    "load_delegate": "hil.runtime.delegate_api",
    "xnnpack_delegate": "hil.runtime.delegate_api",
}

if TYPE_CHECKING:
    from hil.model.metadata import Metadata
    from hil.runtime.archive import ModelArchive, has_archive
    from hil.runtime.delegate_api import Delegate, DelegateRef, load_delegate, xnnpack_delegate
    from hil.runtime.dmabuf.camera import CameraAdaptor
    from hil.runtime.dmabuf.vendor import DmaBuf
    from hil.runtime.interpreter import Interpreter
    from hil.runtime.profiler import OpEvent, Profiler
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(_HOMES[name]), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *_HOMES})


__all__ = [
    "CameraAdaptor",
    "Delegate",
    "DelegateError",
    "DelegateRef",
    "DmaBuf",
    "Interpreter",
    "InvalidArgumentError",
    "LibraryError",
    "Metadata",
    "ModelArchive",
    "OpEvent",
    "Profiler",
    "TfLiteError",
    "__version__",
    "has_archive",
    "load_delegate",
    "xnnpack_delegate",
]
