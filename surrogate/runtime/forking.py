"""Forking while other threads fit or predict. Only the thread that forks lives on in the child."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

Result = TypeVar("Result")
LONGEST_WAIT = 5.0  # seconds, in case a model itself waits for the thread that forks


def at_fork(**handlers: Callable[[], object]) -> None:
    """`os.register_at_fork`, on systems that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**handlers)


def fork_safe_lock() -> AbstractContextManager[bool]:
    """A lock for the life of the process. A fork waits for it, so no child inherits it taken."""
    lock = threading.RLock()
    at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def call_between_forks(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call, and have a fork wait for the result. Such calls do not wait for each other.

    OpenBLAS stops its threads before a fork, and hangs if they are in the middle of a product.
    """
    with _entrance:
        _callers[call := object()] = threading.get_ident()
    try:
        return function(*arguments)
    finally:
        _callers.pop(call, None)


def _wait_for_calls() -> None:
    deadline = time.monotonic() + LONGEST_WAIT
    while set(_callers.copy().values()) - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)


_callers: dict[object, int] = {}  # the thread of each call
at_fork(before=_wait_for_calls, after_in_child=_callers.clear)
_entrance = fork_safe_lock()  # registered last, so a fork takes it before it waits
