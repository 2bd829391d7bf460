"""Times each op, through TFLite's telemetry profiler (profiling/telemetry/c/profiler.h)."""

from ctypes import CFUNCTYPE, Structure, addressof, c_char_p, c_int64, c_uint32, c_uint64, c_void_p
from itertools import count
from time import perf_counter_ns
from typing import NamedTuple

from hil.runtime.abi import text

_Event = CFUNCTYPE(None, c_void_p, c_char_p, c_uint64)
_OpEvent = CFUNCTYPE(None, c_void_p, c_char_p, c_int64, c_int64, c_uint64)
_Settings = CFUNCTYPE(None, c_void_p, c_char_p, c_void_p)
_BeginOp = CFUNCTYPE(c_uint32, c_void_p, c_char_p, c_int64, c_int64)
_EndOp = CFUNCTYPE(None, c_void_p, c_uint32)
_WholeOp = CFUNCTYPE(None, c_void_p, c_char_p, c_uint64, c_int64, c_int64)


class _Callbacks(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("ReportTelemetryEvent", _Event),
        ("ReportTelemetryOpEvent", _OpEvent),
        ("ReportSettings", _Settings),
        ("ReportBeginOpInvokeEvent", _BeginOp),
        ("ReportEndOpInvokeEvent", _EndOp),
        ("ReportOpInvokeEvent", _WholeOp),
    )


class OpEvent(NamedTuple):
    op_name: str
    op_idx: int
    subgraph_idx: int
    duration_us: int


class Profiler:
    """Give it to `Interpreter(profiler=...)`. It collects an event for every op that runs."""

    def __init__(self) -> None:
        self._events: list[tuple[bytes, int, int, int]] = []  # name, node, subgraph, nanoseconds
        self._pending: dict[int, tuple[bytes, int, int, int]] = {}
        self._handles = count(1)
        ignored = (_Event(_ignore), _OpEvent(_ignore), _Settings(_ignore))  # TFLite calls them unchecked
        self._callbacks = _Callbacks(None, *ignored, _BeginOp(self._begin), _EndOp(self._end), _WholeOp(self._whole))
        self._pointer = addressof(self._callbacks)

    def events(self) -> list[OpEvent]:
        return [OpEvent(text(name), node, subgraph, ns // 1000) for name, node, subgraph, ns in self._events]

    def drain_events(self) -> list[OpEvent]:
        events = self.events()
        del self._events[: len(events)]
        return events

    def clear(self) -> None:
        self._events.clear()
        self._pending.clear()

    def _record(self, name: bytes, microseconds: int, node: int, subgraph: int) -> None:
        self._events.append((name, node, subgraph, microseconds * 1000))

    def event_count(self) -> int:
        return len(self._events)

    __len__ = event_count

    def __repr__(self) -> str:
        return f"Profiler(events={len(self)})"

    def _begin(self, _profiler: int, name: bytes, node: int, subgraph: int) -> int:
        handle = next(self._handles) & 0xFFFFFFFF
        self._pending[handle] = (name, node, subgraph, perf_counter_ns())
        return handle

    def _end(self, _profiler: int, handle: int) -> None:
        now = perf_counter_ns()
        if begun := self._pending.pop(handle, None):
            self._events.append((*begun[:3], now - begun[3]))

    def _whole(self, _profiler: int, name: bytes, microseconds: int, node: int, subgraph: int) -> None:
        self._record(name, microseconds, node, subgraph)


def _ignore(*_arguments: object) -> None:
    pass
