"""Numba decorators for kernels and their helpers, with an on-disk cache that tracks dependencies.

Numba invalidates a cached function only when the function's own file changes. A kernel inlines
helpers, intrinsics and constants from other files, so its cache entry is named by a digest of them all.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# No "nnan" or "ninf": kernels test for NaN and initialize their searches with infinity.
_COMPILER_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "nsz"}, "error_model": "numpy", "no_cfunc_wrapper": True}
_EXTERNAL_PACKAGES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}


class _KernelCache(FunctionCache):
    """Numba's cache, without the import of its whole compiler and of SciPy, which takes a third of a short command."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


def jit_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, which only kernels call.

    Pass it an integer constant as `np.int64(value)`. Numba compiles a second version for a literal.
    """
    return cast(Function, _create_dispatcher(function, no_cpython_wrapper=True))


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """As `jit_helper`, for a `function` that must be inlined, so that its vectors stay in registers."""
    return cast(Function, _create_dispatcher(function, no_cpython_wrapper=True, forceinline=True))


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, which Python calls. It releases the GIL, and is cached on disk where that is possible."""
    dispatcher = _create_dispatcher(function, nogil=True)
    name = function.__qualname__

    # The digest waits for the first call, because a kernel's helpers may be defined below it.
    def compile_with_cache(signature: Any) -> Any:
        with suppress(RuntimeError, OSError):  # No source file or no writable directory: compile in memory.
            function.__qualname__ = f"{name}_{compute_kernel_digest(function)}"
            dispatcher._cache = _KernelCache(function)
        return type(dispatcher).compile(dispatcher, signature)

    dispatcher.compile = compile_with_cache
    return cast(Function, dispatcher)


def compute_kernel_digest(kernel: Callable[..., Any]) -> str:
    """Return a hexadecimal digest of everything that is compiled into `kernel`.

    It covers the source of each module that defines a function that `kernel` reaches, directly or
    transitively, and the value of each constant that those functions read. It covers no file path.
    """
    fingerprints = {repr(sorted(_COMPILER_OPTIONS["fastmath"])), _COMPILER_OPTIONS["error_model"]}
    visited_functions = set()
    pending: list[tuple[str, Any]] = [("", kernel)]
    while pending:
        name, value = pending.pop()
        value = inspect.unwrap(value)  # A dispatcher or an intrinsic wraps its Python definition.
        if isinstance(value, FunctionType):
            if value not in visited_functions and not _is_external(value.__module__):
                visited_functions.add(value)
                fingerprints.add(_hash_source_file(value.__code__.co_filename))
                pending.extend(_iter_references(value))
        elif isinstance(value, tuple):
            pending.extend((f"{name}[{index}]", item) for index, item in enumerate(value))
        elif isinstance(value, np.ndarray):
            fingerprints.add(f"{name}={value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}")
        elif isinstance(value, int | float | complex | str | bytes | np.generic):
            fingerprints.add(f"{name}={value!r}")
    return hashlib.sha256("\n".join(sorted(fingerprints)).encode()).hexdigest()[:16]


def _create_dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    with suppress(OSError):  # Hash the file as it was imported, in case it is edited before the first call.
        _hash_source_file(function.__code__.co_filename)
    return numba.njit(**_COMPILER_OPTIONS, **options)(function)


@cache
def _hash_source_file(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _is_external(module_name: str) -> bool:
    return module_name.partition(".")[0] in _EXTERNAL_PACKAGES


def _iter_references(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each default, closure variable, global and module attribute that `function` reads."""
    yield f"{function.__name__}.defaults", function.__defaults__
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield f"{function.__name__}.{name}", cell.cell_contents
    names = set(_iter_names(function.__code__))
    namespaces = [function.__globals__]
    for namespace in namespaces:  # The list grows with each module that is referenced.
        for name in names & namespace.keys():
            value = namespace[name]
            if not isinstance(value, ModuleType):
                yield f"{function.__name__}.{name}", value
            elif not _is_external(value.__name__) and not any(vars(value) is other for other in namespaces):
                namespaces.append(vars(value))


def _iter_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in `code` and in the functions nested in it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_names(constant)
