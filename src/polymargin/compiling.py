"""The one way in which a loop is compiled."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):
    """Numba's disk cache, for which a damaged or unwritable file only costs a compilation."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            # Numba would first import its whole compiler, which takes longer than all the loading.
            rtsys.initialize(target_context)
            return self._load_overload(signature, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, data)


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Compiling makes so many objects that Python would keep searching them all for cycles."""
    with ExitStack() as stack:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield


# Without Numba's runtime a loop cannot allocate, and so spends nothing on reference counts.
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}


def compiled(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache on disk where that is possible."""
    dispatcher = njit(function, nogil=True, **_OPTIONS)
    dispatcher.compile = _collection_paused()(dispatcher.compile)
    with suppress(RuntimeError):  # Raised when no folder can hold the cache.
        dispatcher._cache = _OptionalCache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a step of `compiled` loops. Keep it in their file, or their cache goes stale."""
    return cast(Function, njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS))


def reordered(function: Function) -> Function:
    """As `inlined`, for a step whose sums may be taken in any order, and so in vectors."""
    options = _OPTIONS | {"fastmath": {"contract", "reassoc", "nsz"}}
    return cast(Function, njit(function, no_cpython_wrapper=True, **options))
