"""How every numba kernel is compiled."""

import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, wraps
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, ParamSpec, TypeVar
from zlib import crc32

import llvmlite.binding
import numba
import numpy as np

Function = Callable[..., Any]
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_CACHE_FILE = re.compile(r"\w+\.(?P<name>.+)_(?P<version>[0-9a-f]{8})_[0-9a-f]{8}-")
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


def with_constants(func: Function, constants: dict[str, Any], name: str = "") -> Function:
    """The same code with other globals, which numba compiles in as constants.

    Unlike those of a closure, they leave its disk cache working. `name` tells the copies apart.
    """
    copy = FunctionType(func.__code__, constants)
    copy.__qualname__ = func.__qualname__ + name
    return copy


def _compiled(func: Function, versions: list[int], kind: Any) -> Function:
    """With a cache file of its own.

    Numba numbers the entries of a shared one without a lock, so that workers which compile for
    other types or processors at the same moment can leave each other's code under their own entry.
    """
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return func
    versioned = with_constants(func, func.__globals__)
    processor = llvmlite.binding.get_host_cpu_name()
    types = f"{kind} {processor} {numba.config.BOUNDSCHECK}"  # type: ignore[attr-defined]
    version = f"{crc32(str(versions).encode()):08x}"
    versioned.__qualname__ += f"_{version}_{crc32(types.encode()):08x}"
    try:
        compiled = numba.njit(cache=True, nogil=True, **_MATH)(versioned)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(nogil=True, **_MATH)(versioned)
    module = Path(func.__code__.co_filename).stem
    _prune(Path(compiled.stats.cache_path), module, func.__qualname__, version)
    return compiled


def _prune(folder: Path, module: str, name: str, version: str) -> None:
    """Delete the files of this kernel's other versions, and the module's that name no version."""
    for path in folder.glob(f"{module}.*.nb[ci]"):
        found = _CACHE_FILE.match(path.name)
        if found is None or (found["name"] == name and found["version"] != version):
            with suppress(OSError):  # another process may have been quicker
                path.unlink()


def kernel(
    func: Callable[Arguments, Returned], modules: tuple[ModuleType, ...] = ()
) -> Callable[Arguments, Returned]:
    """Compile on first call, serial and without the GIL, so that any thread may call it."""
    compiled: dict[Any, Function] = {}
    versions = list(map(_version, (sys.modules[__name__], sys.modules[func.__module__], *modules)))

    @wraps(func)
    def call(*args: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        if (kind := _kind((*args, *keywords.values()))) not in compiled:
            compiled.setdefault(kind, _compiled(func, versions, kind))
        return compiled[kind](*args, **keywords)

    return call


def kernel_using(
    *modules: ModuleType,
) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """`kernel`, for code that inlines these modules': numba's cache watches only its own file."""
    return partial(kernel, modules=modules)
