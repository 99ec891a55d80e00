"""Where work runs: the threads that share out arrays in memory, or a cluster."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import current_thread
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import Client

_NAME = "xassess-pool"


def n_threads() -> int:
    import numba

    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads(), thread_name_prefix=_NAME)


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def each(func: Callable[[Any], Any], items: Sequence[Any], threads: int) -> Iterator[Any]:
    """`map` on that many threads. It keeps only a little ahead, so that an interrupt ends it."""
    # A user's metric may itself score, on a thread of the pool, and must not wait for that pool.
    if min(threads, len(items)) <= 1 or current_thread().name.startswith(_NAME):
        yield from map(func, items)
    elif len(items) <= threads:
        rest = _pool().map(func, items[1:])
        yield func(items[0])  # this thread is awake already
        yield from rest
    else:
        ahead = deque(_pool().submit(func, item) for item in items[: 2 * threads])
        for item in items[2 * threads :]:
            yield ahead.popleft().result()
            ahead.append(_pool().submit(func, item))
        yield from (future.result() for future in ahead)


def current_client() -> "Client | None":
    """The distributed client, if dask would compute on one."""
    import dask

    if (distributed := sys.modules.get("distributed")) is None:
        return None
    scheduler = dask.config.get("scheduler", "distributed")
    if isinstance(scheduler, distributed.Client):
        return scheduler
    try:
        return distributed.get_client() if str(scheduler).endswith("distributed") else None
    except ValueError:  # there is none
        return None
