"""How every numba kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Full fastmath would remove the NaN tests. These two flags are what sums need to vectorise.
FASTMATH = {"reassoc", "contract"}


def kernel(func: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, serial and without the GIL, so that any thread may call it.

    numba's disk cache only notices edits to the kernel's own file: keep its helpers there.
    """
    options: dict[str, Any] = {"nogil": True, "fastmath": FASTMATH, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(func)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**options)(func)
