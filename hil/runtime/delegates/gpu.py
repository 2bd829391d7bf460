"""The GPU delegate, through its struct (delegate_options.h). Its plugin entry point misreads options."""

from ctypes import CDLL, POINTER, Structure, c_char_p, c_int32, c_int64, c_void_p

from hil.runtime.delegates.base import NativeDelegate, Options, fill
from hil.runtime.errors import TfLiteError
from hil.runtime.native import bind

_ENABLE_SERIALIZATION = 8


class GpuOptions(Structure):
    _fields_ = (
        ("is_precision_loss_allowed", c_int32),
        ("inference_preference", c_int32),
        ("inference_priority1", c_int32),
        ("inference_priority2", c_int32),
        ("inference_priority3", c_int32),
        ("experimental_flags", c_int64),
        ("max_delegated_partitions", c_int32),
        ("serialization_dir", c_char_p),
        ("model_token", c_char_p),
        ("_spare", c_int64 * 16),  # build options add fields
    )


def create_gpu(library: CDLL, options: Options) -> NativeDelegate:
    create = bind(library, "TfLiteGpuDelegateV2Create", c_void_p, POINTER(GpuOptions))
    delete = bind(library, "TfLiteGpuDelegateV2Delete", None, c_void_p)
    struct = bind(library, "TfLiteGpuDelegateOptionsV2Default", GpuOptions)()
    fill(struct, options)
    if "serialization_dir" in options:
        struct.experimental_flags |= _ENABLE_SERIALIZATION
    pointer = create(struct)
    if not pointer:
        raise TfLiteError("TfLiteGpuDelegateV2Create gave no delegate; see its log.")
    return NativeDelegate(pointer, library, delete, struct)
