"""How every numba kernel is compiled."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any
from zlib import crc32

import numba
from numba.extending import overload

Function = Callable[..., Any]

# Full fastmath would remove the NaN tests. These two flags are what sums need to vectorise.
_MATH: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
INLINE: Any = {**_MATH, "forceinline": True}
inlined = numba.njit(**INLINE)


def kernel(func: Function) -> Function:
    """Compile on first call, serial and without the GIL, so that any thread may call it.

    numba's disk cache only notices edits to the kernel's own file; see `kernel_using`.
    """
    try:
        return numba.njit(cache=True, nogil=True, **_MATH)(func)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(nogil=True, **_MATH)(func)


def kernel_using(*modules: ModuleType) -> Callable[[Function], Function]:
    """`kernel`, cached under a name that changes with these modules, whose code it inlines."""
    version = crc32("".join(map(inspect.getsource, modules)).encode())

    def decorate(func: Function) -> Function:
        func.__qualname__ += f"_{version:x}"
        return kernel(func)

    return decorate


def by_type(choose: Function) -> Function:
    """A function for kernels, whose body `choose` picks from the types of its arguments."""

    def compiled_only(*args: Any) -> Any:
        raise TypeError(f"{choose.__name__} exists only inside kernels")

    overload(compiled_only, jit_options=INLINE, strict=False)(choose)
    return compiled_only
