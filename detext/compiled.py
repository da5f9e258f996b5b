"""Compiles loops with numba, and makes no small input wait for that.

Importing numba takes half a second, and a function that is not in its cache takes seconds more. Meanwhile
small inputs run in the interpreter. So a function must give the same result either way:

- It takes and returns only arrays, numbers and tuples. Callers keep to one set of types, in which a
  read-only or a strided array counts as another type, since each set is compiled anew.
- Its first argument is an array whose size tells the amount of work.
- Float32 meets only float32, since numba would widen it for a Python number. No integer overflows.
- What it calls is a `helper` in the same file, since numba's cache sees no change to another.
"""

import contextlib
import functools
import logging  # noqa: F401  # Its hook takes a lock that numba needs. Imported first, it runs after ours.
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# A process does not even import numba for a function that gets only so few items, and takes so long in all.
_FEW_ITEMS, _FEW_SECONDS = 5_000, 0.05
_LARGE = 200_000  # So many items take the interpreter about as long as the compiler.
_SECONDS_FOR_ITEM = 2e-6  # In the interpreter.
_CACHE_SECONDS = 0.05  # Enough to load a function from the cache, once numba is imported.

_helpers: list[Callable[..., Any]] = []  # Those that numba has yet to hear of.
_compilers: list[threading.Thread] = []
_starting, _compiling = threading.Lock(), threading.Lock()
_warm_ups: list[None] = []  # One item for each that is under way.


def compiled(function: Function) -> Function:
    """Makes a function run as machine code, without the GIL. `__wrapped__` is the function itself."""
    return cast(Function, functools.wraps(function)(_Compiled(function)))


def helper(function: Function) -> Function:
    """Lets compiled functions call this one."""
    _helpers.append(function)
    return function


@contextlib.contextmanager
def warming_up(seconds: float) -> Iterator[None]:
    """Compiles whatever the block calls, on however little input, and then waits at most so long for it."""
    _warm_ups.append(None)
    try:
        yield
    finally:
        _warm_ups.pop()
    deadline = time.monotonic() + seconds
    for compiler in list(_compilers):
        compiler.join(max(deadline - time.monotonic(), 0))


class _Compiled:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._seconds = function, 0.0
        self._compiler: threading.Thread | None = None
        self._machine_code: Any = None

    def __call__(self, *arguments: Any) -> Any:
        if self._machine_code is None:
            items = arguments[0].size
            if items > _FEW_ITEMS or self._seconds > _FEW_SECONDS or _warm_ups or _compilers:
                self._start(arguments)
            if self._compiler and items > _FEW_ITEMS:  # Waiting may well be quicker than interpreting.
                self._compiler.join(None if items > _LARGE else items * _SECONDS_FOR_ITEM)
        if self._machine_code is not None:
            return self._machine_code(*arguments)
        start = time.thread_time()
        result = self._function(*arguments)
        self._seconds += time.thread_time() - start
        return result

    def _start(self, arguments: tuple[Any, ...]) -> None:
        with _starting:
            if self._compiler:
                return
            # No daemon: the process's exit would tear the compiler down as it runs, and leave no cache.
            compiler = threading.Thread(None, self._compile, "detext-compiler", arguments, daemon=False)
            compiler.start()
            self._compiler = compiler
            _compilers.append(compiler)
        compiler.join(0 if _warm_ups else _CACHE_SECONDS)

    def _compile(self, *arguments: Any) -> None:
        with _compiling:  # Two threads that import numba at once can get it half made.
            import numba.extending

            while _helpers:
                numba.extending.register_jitable(error_model="numpy")(_helpers.pop())
            machine_code = numba.njit(self._function, nogil=True, error_model="numpy")
            with contextlib.suppress(RuntimeError):  # No folder can be written to.
                machine_code.enable_caching()
            try:
                with contextlib.suppress(OSError):  # The cache's disk is full.
                    machine_code.compile(tuple(map(numba.typeof, arguments)))
            finally:
                self._machine_code = machine_code  # If it failed to compile, its next caller hears so too.


def _finish_compiling() -> None:
    for compiler in list(_compilers):
        compiler.join()


if hasattr(os, "fork"):  # A fork keeps no threads, but it keeps the locks they hold. Windows has none.
    os.register_at_fork(before=_finish_compiling)
