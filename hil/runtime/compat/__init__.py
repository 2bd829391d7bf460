"""tflite_runtime's API on either engine. Its tensor indices are graph-wide, unlike those of `hil.runtime`."""

from hil.runtime.compat.interpreter import (
    Delegate,
    Interpreter,
    OpResolverType,
    SignatureRunner,
    builtin_delegate,
    load_delegate,
)

__all__ = ["Delegate", "Interpreter", "OpResolverType", "SignatureRunner", "builtin_delegate", "load_delegate"]
