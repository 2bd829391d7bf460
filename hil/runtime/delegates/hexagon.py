"""The legacy Hexagon delegate (hexagon_delegate.h)."""

import os
from ctypes import CDLL, POINTER, Structure, c_bool, c_char_p, c_int, c_void_p

from hil.runtime.delegates.base import NativeDelegate, Options, fill
from hil.runtime.errors import TfLiteError
from hil.runtime.native import bind


class HexagonOptions(Structure):
    _fields_ = (
        ("debug_level", c_int),
        ("powersave_level", c_int),
        ("print_graph_profile", c_bool),
        ("print_graph_debug", c_bool),
        ("max_delegated_partitions", c_int),
        ("min_nodes_per_partition", c_int),
        ("_enable_dynamic_batch_size", c_bool),
        ("_max_batch_size", c_int),
        ("_input_batch_dimensions", c_void_p),
        ("_output_batch_dimensions", c_void_p),
    )


_live: set[int] = set()  # tearing down ends the DSP session of every delegate in the process


def create_hexagon(library: CDLL, options: Options) -> NativeDelegate:
    create = bind(library, "TfLiteHexagonDelegateCreate", c_void_p, POINTER(HexagonOptions))
    delete = bind(library, "TfLiteHexagonDelegateDelete", None, c_void_p)
    tear_down = bind(library, "TfLiteHexagonTearDown", None)
    struct = bind(library, "TfLiteHexagonDelegateOptionsDefault", HexagonOptions)()
    fields = dict(options)
    skels = fields.pop("skel_library_dir", None)
    fill(struct, fields)

    def destroy(pointer: int) -> None:
        delete(pointer)
        _live.discard(pointer)
        if not _live:
            tear_down()

    if not _live and skels:
        bind(library, "TfLiteHexagonInitWithPath", None, c_char_p)(os.fsencode(skels))
    elif not _live:
        bind(library, "TfLiteHexagonInit", None)()
    pointer = create(struct)
    if not pointer:
        if not _live:
            tear_down()
        raise TfLiteError(
            "Hexagon Delegate is not supported: it needs a Hexagon 68x or 69x DSP and its skel libraries."
        )
    _live.add(pointer)
    return NativeDelegate(pointer, library, destroy, struct)
