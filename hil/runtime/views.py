"""An executor that hands out views of TFLite's own memory, which can never outlive it."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from threading import RLock
from typing import Any, Optional

import numpy as np

from hil.runtime.arrays import NumpyArray, copy_of, is_viewable, to_bytes, view_of
from hil.runtime.delegates import AnyDelegate
from hil.runtime.errors import TfLiteError
from hil.runtime.executor import Executor
from hil.runtime.graph import LiveTensor


class _ViewToken:
    """Every view that was handed out refers to it, and so does whatever numpy derives from a view."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor


class ArrayExecutor(Executor):
    """Refuses whatever would move memory while a view of it is live. Hold `lock` to invoke or to read a tensor."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.lock = RLock()
        self.has_invoked = False
        self._lease: Optional[weakref.ref[_ViewToken]] = None
        # Shortcuts for a frame loop, which need neither a look-up nor the lock. Given up before memory moves.
        self.steady_invoke: Optional[Callable[[], int]] = None
        self.steady_views: dict[int, NumpyArray] = {}
        self._in_use: list[weakref.ref[Any]] = []
        self._untracked = np.empty(0)
        super().__init__(*arguments, **keywords)

    def _lifetime(self) -> object:
        """In a cycle, the collector would finalise `self` before the user's `__del__` runs. It does not see arrays."""
        return self._untracked

    @cached_property
    def is_dynamic(self) -> bool:
        return self.graphs[0].has_dynamic_tensors()

    def refuse_if_viewed(self, action: str) -> None:
        if self._lease and self._lease():
            raise TfLiteError(
                f"Cannot {action}: there is at least 1 reference to internal data in the form of a numpy array or "
                "slice, and its memory could move. Keep only the function that tensor() returns, or copy the array."
            )

    def invoke(self) -> int:
        """The status, for `engine.fail`."""
        with self.lock:
            self.has_invoked = True
            if self.is_dynamic:
                self.refuse_if_viewed("invoke a model with dynamic tensors")
            elif self.steady_invoke is None:
                self.steady_invoke = partial(self.engine.invoker(0))  # which, unlike a function, no traceback holds
            return self._invoke()

    @cached_property
    def _invoke(self) -> Callable[[], int]:
        return self.engine.invoker(0)

    def view(self, index: int) -> NumpyArray:
        with self.lock:
            tensor = self.tensor(index)
            if not is_viewable(tensor):
                raise TfLiteError(f"Tensor {index} ({tensor.name}) is not stored as numpy would. Take a copy instead.")
            lease = (self._lease and self._lease()) or _ViewToken(self)
            self._lease = weakref.ref(lease)
            return view_of(tensor, lease)

    def get(self, index: int, subgraph: int = 0) -> NumpyArray:
        with self.lock:
            tensor = self.tensor(index, subgraph)
            copy = copy_of(tensor)
            self._remember(tensor, subgraph)
            return copy

    def set(self, index: int, value: NumpyArray, subgraph: int = 0) -> None:
        """The caller holds the lock, and has checked the type and the number of items."""
        tensor = self.tensor(index, subgraph)
        if is_viewable(tensor):
            view_of(tensor)[...] = value.reshape(tensor.shape)
            self._remember(tensor, subgraph)
        else:
            self.write(index, to_bytes(tensor, value), subgraph)

    def apply(self, name: str, delegate: AnyDelegate, exclude_nodes: Sequence[int] = (), subgraph: int = 0) -> None:
        with self._moving("apply a delegate"):
            super().apply(name, delegate, exclude_nodes, subgraph)

    def resize(self, index: int, shape: Sequence[int], subgraph: int = 0) -> None:
        with self._moving("resize a tensor"):
            super().resize(index, shape, subgraph)

    def allocate(self, subgraph: int = 0) -> None:
        with self._moving("allocate tensors"):
            super().allocate(subgraph)

    def set_custom_allocation(self, index: int, address: int, size: int, owner: object = None) -> None:
        with self._moving("give a tensor other memory"):
            super().set_custom_allocation(index, address, size, owner)

    def _remember(self, tensor: LiveTensor, subgraph: int) -> None:
        if subgraph == 0 and is_viewable(tensor) and not (tensor.is_dynamic or self.is_dynamic):
            self.steady_views.setdefault(tensor.index, view_of(tensor))

    @contextmanager
    def _moving(self, action: str) -> Iterator[None]:
        with self.lock:
            self.refuse_if_viewed(action)
            self._give_up_shortcuts()
            if self._in_use:
                raise TfLiteError(f"Cannot {action} while another thread is invoking, or copying a tensor.")
            self.__dict__.pop("is_dynamic", None)
            yield

    def _give_up_shortcuts(self) -> None:
        """One that outlives this is in another thread's hands."""
        self._in_use += [
            weakref.ref(each) for each in (self.steady_invoke, *self.steady_views.values()) if each is not None
        ]
        self.steady_invoke = None
        self.steady_views.clear()
        self._in_use = [each for each in self._in_use if each() is not None]
