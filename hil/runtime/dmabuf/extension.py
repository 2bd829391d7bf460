"""The C functions that EdgeFirst's forks add to NXP's delegates."""

import os
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    ArgumentError,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_int,
    c_size_t,
    c_uint32,
    c_void_p,
    get_errno,
    set_errno,
    sizeof,
)
from typing import Any, Optional, Protocol, TypeVar

from hil.runtime.errors import DelegateError, InvalidArgumentError, from_status

STOCK_IMAGES = (
    "Stock NXP images have neither the VxDelegate* nor the hal_dmabuf_* functions: "
    "they come with EdgeFirst's forks of the VX and Neutron delegates."
)


class BufferDescription(Structure):
    _fields_ = (("fd", c_int), ("size", c_size_t), ("map_ptr", c_void_p))


class TensorInfo(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("offset", c_size_t),
        ("shape", c_size_t * 8),
        ("ndim", c_size_t),
        ("fd", c_int),
        ("dtype", c_uint32),
    )


class FormatInfo(Structure):
    _fields_ = (("input_channels", c_int), ("output_channels", c_int), ("fourcc", c_char * 8))


_DELEGATE = c_void_p
# The result, then the arguments.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "VxDelegateIsDmaBufSupported": (c_bool, _DELEGATE),
    "VxDelegateRegisterDmaBuf": (c_int, _DELEGATE, c_int, c_size_t, c_int),
    "VxDelegateUnregisterDmaBuf": (c_int, _DELEGATE, c_int),
    "VxDelegateRequestDmaBuf": (c_int, _DELEGATE, c_int, c_int, POINTER(BufferDescription)),
    "VxDelegateReleaseDmaBuf": (c_int, _DELEGATE, c_int),
    "VxDelegateBindDmaBufToTensor": (c_int, _DELEGATE, c_int, c_int),
    "VxDelegateGetDmaBufFd": (c_int, _DELEGATE, c_int),
    "VxDelegateBeginCpuAccess": (c_int, _DELEGATE, c_int, c_int),
    "VxDelegateEndCpuAccess": (c_int, _DELEGATE, c_int, c_int),
    "VxDelegateSyncForDevice": (c_int, _DELEGATE, c_int),
    "VxDelegateSyncForCpu": (c_int, _DELEGATE, c_int),
    "VxDelegateSetActiveDmaBuf": (c_int, _DELEGATE, c_int, c_int),
    "VxDelegateGetActiveBuffer": (c_int, _DELEGATE, c_int),
    "VxDelegateInvalidateGraph": (c_int, _DELEGATE),
    "VxDelegateIsGraphCompiled": (c_bool, _DELEGATE),
    "VxCameraAdaptorSetFormat": (c_int, _DELEGATE, c_int, c_char_p),
    "VxCameraAdaptorSetFormatEx": (c_int, _DELEGATE, c_int, c_char_p, c_uint32, c_uint32, c_bool, c_uint32),
    "VxCameraAdaptorSetFormats": (c_int, _DELEGATE, c_int, c_char_p, c_char_p),
    "VxCameraAdaptorSetFourCC": (c_int, _DELEGATE, c_int, c_uint32),
    "VxCameraAdaptorGetFormat": (c_char_p, _DELEGATE, c_int),
    "VxCameraAdaptorIsSupported": (c_bool, c_char_p),
    "VxCameraAdaptorGetInputChannels": (c_int, c_char_p),
    "VxCameraAdaptorGetOutputChannels": (c_int, c_char_p),
    "VxCameraAdaptorGetFourCC": (c_char_p, c_char_p),
    "VxCameraAdaptorFromFourCC": (c_char_p, c_char_p),
    # An early build returns bool, which leaves all but the low byte undefined; today's 0 and 1 read the same.
    "hal_dmabuf_is_supported": (c_bool, _DELEGATE),
    "hal_dmabuf_get_tensor_info": (c_int, _DELEGATE, c_int, POINTER(TensorInfo), c_size_t),
    "hal_dmabuf_sync_for_device": (c_int, _DELEGATE, c_int),
    "hal_dmabuf_sync_for_cpu": (c_int, _DELEGATE, c_int),
    "hal_camera_adaptor_is_supported": (c_bool, _DELEGATE, c_char_p),
    "hal_camera_adaptor_get_format_info": (c_int, _DELEGATE, c_char_p, POINTER(FormatInfo), c_size_t),
}
Self = TypeVar("Self", bound="Extension")


class LoadedDelegate(Protocol):
    pointer: int  # what `tflite_plugin_create_delegate` returned; 0 once it is destroyed
    library: CDLL


class Extension:
    """One feature, which a delegate may offer through its `Vx` functions, its `hal` functions or both."""

    VX: str
    HAL: str

    def __init__(self, delegate: LoadedDelegate, owner: object = None) -> None:
        self._delegate, self._owner = delegate, owner
        self._functions = {
            name: CFUNCTYPE(*signature, use_errno=True)((name, delegate.library))
            for name, signature in SIGNATURES.items()
            if name.startswith((self.VX, self.HAL)) and hasattr(delegate.library, name)
        }
        self.has_vx, self.has_hal = (
            all(name in self._functions for name in SIGNATURES if name.startswith(prefix))
            for prefix in (self.VX, self.HAL)
        )

    @classmethod
    def of(cls: type[Self], delegate: LoadedDelegate, owner: object = None) -> Optional[Self]:
        """None when the delegate lacks the feature. `owner` is kept alive."""
        if getattr(delegate, "library", None) is None:
            return None
        extension = cls(delegate, owner)
        return extension if extension.has_vx or extension.has_hal else None

    def _call(self, name: str, *arguments: object) -> Any:
        """The delegate is put first where the function takes one."""
        if name not in self._functions:
            raise InvalidArgumentError(f"This delegate does not export {name}.")
        if not self._delegate.pointer:
            raise InvalidArgumentError("The delegate has been destroyed.")
        if SIGNATURES[name][1] is _DELEGATE:
            arguments = (self._delegate.pointer, *arguments)
        for kind, value in zip(SIGNATURES[name][1:], arguments):
            if kind in (c_int, c_uint32, c_size_t) and isinstance(value, int) and kind(value).value != value:
                raise InvalidArgumentError(f"{name} cannot take {value}.")  # ctypes would wrap it round
        try:
            return self._functions[name](*arguments)
        except ArgumentError as error:
            raise TypeError(f"{name}: {error}") from None

    def _vx(self, name: str, *arguments: object) -> None:
        if status := self._call(name, *arguments):
            raise from_status(f"{name} failed with status {status}.", status)

    def _hal(self, name: str, *arguments: object) -> None:
        if isinstance(arguments[-1], Structure):
            arguments = (*arguments, sizeof(arguments[-1]))
        set_errno(0)
        if self._call(name, *arguments):
            raise DelegateError(f"{name} failed: {os.strerror(get_errno()) if get_errno() else 'it gave no reason'}.")
