"""Running fits as dask tasks."""

import sys
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, nullcontext
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from distributed import Client, Future

Job = TypeVar("Job")
Result = TypeVar("Result")

# Beyond this many tasks, scheduling costs more than the evener load saves.
_MAX_TASKS = 1_000
_QUIET_SECONDS = 3
_MAX_LOSSES = 3


class Runner:
    """Calls ``func(shared, job)`` for many jobs on dask's current scheduler."""

    def __init__(self, shared: Any, progress: bool) -> None:
        self._client, self._progress = _client(), progress
        self._shared = _Opaque(shared)
        self._sent: Future | None = None

    def map(
        self, func: Callable[[Any, Job], Result], jobs: Sequence[Job], title: str
    ) -> list[Result]:
        if not jobs:
            return []
        size = -(-len(jobs) // _MAX_TASKS)
        batches = [_Opaque(jobs[start : start + size]) for start in range(0, len(jobs), size)]
        bar = {
            "desc": title,
            "delay": _QUIET_SECONDS,
            "leave": False,
            "disable": not self._progress,
        }
        if self._client is None:
            results = self._locally(func, batches, bar)
        else:
            with _leaving_the_workers_thread():
                results = self._on_cluster(self._client, func, batches, bar)
        return [result for batch in results for result in batch]

    def _locally(
        self, func: Callable[..., Result], batches: list["_Opaque"], bar: dict[str, Any]
    ) -> Sequence[list[Result]]:
        import dask
        from tqdm.dask import TqdmCallback

        shared = dask.delayed(_itself, pure=False)(self._shared)
        tasks = [dask.delayed(_batch, pure=False)(func, shared, batch) for batch in batches]
        # Estimators that swap the warning filters in several threads can leave them changed.
        with warnings.catch_warnings(), TqdmCallback(**bar):
            return dask.compute(*tasks)

    def _on_cluster(
        self,
        client: "Client",
        func: Callable[..., Result],
        batches: list["_Opaque"],
        bar: dict[str, Any],
    ) -> Sequence[list[Result]]:
        from distributed import as_completed
        from tqdm.auto import tqdm

        results: dict[int, list[Result]] = {}
        with tqdm(total=len(batches), **bar) as progress:
            for losses in count():
                if self._sent is None:
                    self._sent = client.scatter(self._shared, hash=False)
                futures = {
                    client.submit(_batch, func, self._sent, batch, pure=False): i
                    for i, batch in enumerate(batches)
                    if i not in results
                }
                try:
                    for future in as_completed(futures):
                        results[futures[future]] = future.result()  # a failed fit raises at once
                        progress.update()
                    break
                except CancelledError:
                    # Scattered data are lost with the worker that holds them, so send them again.
                    if losses == _MAX_LOSSES:
                        raise
                    self._sent = None
                finally:
                    client.cancel(list(futures))
        return [results[i] for i in range(len(batches))]


class _Opaque:
    """Keeps dask from searching a value for tasks, and from hashing it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _itself(wrapped: _Opaque) -> _Opaque:
    return wrapped


def _batch(func: Callable[..., Result], shared: _Opaque, jobs: _Opaque) -> list[Result]:
    return [func(shared.value, job) for job in jobs.value]


def _leaving_the_workers_thread() -> AbstractContextManager[Any]:
    """A task that waits for other tasks must make room for them."""
    import distributed

    try:
        distributed.get_worker()
    except ValueError:  # this is no task
        return nullcontext()
    return distributed.worker_client()


def _client() -> "Client | None":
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
