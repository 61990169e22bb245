"""Threads for compiled loops, within the limits that joblib and threadpoolctl set."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_allowed: ContextVar[int] = ContextVar("allowed", default=1)
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@cache
def _helpers(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads - 1, thread_name_prefix="polymargin")


@cache
def _cores() -> int:
    return int(joblib.cpu_count())


@cache
def _native_pools() -> Any:
    return ThreadpoolController()


@contextmanager
def limit(n_jobs: int | None) -> Iterator[None]:
    """Let `run` use `n_jobs` threads; None means as many as BLAS and OpenMP may use."""
    if n_jobs is None:
        count = min([_cores(), *(pool.num_threads for pool in _native_pools().lib_controllers)])
    else:
        count = min(n_jobs, _cores()) if n_jobs > 0 else _cores() + 1 + n_jobs
    token = _allowed.set(max(count, 1))
    try:
        yield
    finally:
        _allowed.reset(token)


def count() -> int:
    """How many threads `run` may use here."""
    return _allowed.get()


def stop_if_abandoned() -> None:
    """End this task if another of its batch has failed, or the user has pressed Ctrl-C."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise CancelledError


def run(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`task` of every item. This thread does the work, and helpers join in if they are idle.

    Tasks may call `run` too: a helper that runs out of folds then takes tiles of the last one.
    """
    results: list[Any] = [None] * len(items)
    queue = iter(range(len(items)))

    def drain() -> None:
        for index in queue:
            stop_if_abandoned()
            results[index] = task(items[index])

    if min(count(), len(items)) <= 1:
        drain()
        return results

    abandoned, failures = _abandoned.get() or threading.Event(), []

    def work() -> None:
        _abandoned.set(abandoned)
        try:
            drain()
        except BaseException as failure:
            failures.append(failure)
            abandoned.set()

    n_helpers = min(count(), len(items)) - 1
    # A cancelled call waits in the queue until a helper is idle, and must not keep the task alive.
    invitation = [work]
    helpers = [
        _helpers(count()).submit(copy_context().run, _accept, invitation) for _ in range(n_helpers)
    ]
    try:
        copy_context().run(work)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        abandoned.set()
        raise
    invitation.clear()
    if failures:
        raise min(failures, key=lambda failure: isinstance(failure, CancelledError))
    return results


def _accept(invitation: list[Callable[[], None]]) -> None:
    invitation[0]()


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs: its idle threads spin, and starve ours.

    The limit is global, so it lasts from the first fit's start to the last one's end. Only the
    thread that set it may lift it, so a keeper does both.
    """

    def __init__(self) -> None:
        self.forget_threads()

    def forget_threads(self) -> None:
        self._keeper = ThreadPoolExecutor(1, thread_name_prefix="polymargin-blas")
        self._limit, self._n_fits = ExitStack(), 0

    def __enter__(self) -> None:
        self._keeper.submit(self._count, 1).result()

    def __exit__(self, *_: object) -> None:
        self._keeper.submit(self._count, -1).result()

    def _count(self, change: int) -> None:
        if self._n_fits == 0:
            self._limit.enter_context(_native_pools().limit(limits=1, user_api="blas"))
        self._n_fits += change
        if self._n_fits == 0:
            self._limit.close()


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):  # A child inherits the pools, but not their threads.
    os.register_at_fork(after_in_child=_helpers.cache_clear)
    os.register_at_fork(after_in_child=serial_blas.forget_threads)
