"""External delegates. Calling the plugin itself avoids TfLiteExternalDelegateCreate, which hides a failure."""

import os
from ctypes import CDLL, CFUNCTYPE, POINTER, c_char_p, c_size_t, c_void_p

from hil.runtime import abi
from hil.runtime.delegates.base import NativeDelegate, Options
from hil.runtime.errors import TfLiteError
from hil.runtime.native import bind

_ReportError = CFUNCTYPE(None, c_char_p)
_Strings = POINTER(c_char_p)


def create_plugin(library: CDLL, options: Options) -> NativeDelegate:
    create = bind(library, "tflite_plugin_create_delegate", c_void_p, _Strings, _Strings, c_size_t, _ReportError)
    destroy = bind(library, "tflite_plugin_destroy_delegate", None, c_void_p)
    strings = c_char_p * len(options)
    keys, values = strings(*map(os.fsencode, options)), strings(*map(os.fsencode, options.values()))
    messages: list[bytes] = []
    report = _ReportError(messages.append)
    pointer = create(keys, values, len(options), report)
    if not pointer:
        reason = "\n".join(abi.text(message).strip() for message in messages)
        raise TfLiteError(f"{library._name} created no delegate: {reason or 'it gave no reason; see its log.'}")
    return NativeDelegate(pointer, library, destroy, (keys, values, report))
