"""How every numba kernel is compiled."""

import inspect
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from types import FunctionType, ModuleType
from typing import Any
from zlib import crc32

import llvmlite.binding
import numba
import numpy as np
from numba.extending import overload

Function = Callable[..., Any]

# Full fastmath would remove the NaN tests. These two flags are what sums need to vectorise.
_MATH: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
INLINE: Any = {**_MATH, "forceinline": True}
#: For functions that only kernels call.
helper, inlined = numba.njit(**_MATH), numba.njit(**INLINE)


def _kind(value: Any) -> Any:
    """What decides numba's type of an argument, in a tenth of the time that finding that takes."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous or -flags.f_contiguous, flags.writeable
    return tuple(map(_kind, value)) if type(value) is tuple else type(value)


@cache
def _version(module: ModuleType) -> int:
    """Asked for on import, since an upgrade may change the files under a running process."""
    return crc32(inspect.getsource(module).encode())


def _compiled(func: Function, versions: list[int], kind: Any) -> Function:
    """With a cache file of its own.

    Numba numbers the entries of a shared one without a lock, so that workers which compile for
    other types or processors at the same moment can leave each other's code under their own entry.
    """
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise RuntimeError("xassess needs numba's compiler: unset NUMBA_DISABLE_JIT.")
    own = FunctionType(func.__code__, func.__globals__)
    processor = llvmlite.binding.get_host_cpu_name()
    own.__qualname__ += f"_{crc32(f'{kind} {versions} {processor}'.encode()):x}"
    try:
        return numba.njit(cache=True, nogil=True, **_MATH)(own)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(nogil=True, **_MATH)(own)


def kernel(func: Function, modules: tuple[ModuleType, ...] = ()) -> Function:
    """Compile on first call, serial and without the GIL, so that any thread may call it."""
    compiled: dict[Any, Function] = {}
    versions = list(map(_version, (sys.modules[__name__], sys.modules[func.__module__], *modules)))

    @wraps(func)
    def call(*args: Any) -> Any:
        if (kind := _kind(args)) not in compiled:
            compiled.setdefault(kind, _compiled(func, versions, kind))
        return compiled[kind](*args)

    return call


def kernel_using(*modules: ModuleType) -> Callable[[Function], Function]:
    """`kernel`, for code that inlines these modules': numba's cache watches only its own file."""
    return partial(kernel, modules=modules)


def by_type(choose: Function) -> Function:
    """A function for kernels, whose body `choose` picks from the types of its arguments."""

    def compiled_only(*args: Any) -> Any:
        raise TypeError(f"{choose.__name__} exists only inside kernels")

    overload(compiled_only, jit_options=INLINE, strict=False)(choose)
    return compiled_only
