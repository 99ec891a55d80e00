"""A second copy of the tasks behind a dask array, so that two passes each read it themselves.

Dask's own `clone` renames the keys of Task objects, but not their references to each other.
"""

from typing import Any

import dask.array as da
from dask.core import flatten, get_dependencies, istask, subs
from dask.task_spec import Alias, DataNode, GraphNode, Task
from dask.typing import Key


def _is_run_by_scheduler(task: object) -> bool:
    """Whether it is no plain task, as the barrier of a cluster's rechunk is not."""
    return isinstance(task, GraphNode) and type(task) not in (Task, Alias, DataNode)


def read_again(array: da.Array, token: str) -> da.Array:
    """The same values under other keys. Arrays given one `token` share what they shared before."""

    def renamed(key: Key) -> Key:
        return (f"{key[0]}-{token}", *key[1:]) if isinstance(key, tuple) else f"{key}-{token}"

    waiting = list(flatten(array.__dask_keys__()))
    graph, copies = dict(array.dask.cull(set(waiting))), {}
    while waiting:
        if renamed(key := waiting.pop()) in copies:
            continue
        task = graph[key]
        names: dict[Key, Any] = {
            old: renamed(old) for old in get_dependencies(graph, key) if old in graph
        }
        is_in_memory = not (names or istask(task))
        # The scheduler knows such a task, and those that take its result, by their keys.
        if is_in_memory or any(_is_run_by_scheduler(graph[near]) for near in (key, *names)):
            task, names = key, {}
        elif isinstance(task, GraphNode):
            task = task.substitute(names, key=renamed(key))
        else:
            for old, new in names.items():
                task = subs(task, old, new)
        copies[renamed(key)] = task
        waiting += names
    return da.Array(graph | copies, renamed(array.name), array.chunks, meta=array)
