"""Running a job wherever its arrays are, and feeding one job's result to the next."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from xassess.chunks import HELD_BYTES
from xassess.engine import tiles
from xassess.engine.job import ArrayOrLazy, Job, in_parts
from xassess.fields import Array, Field, MappedArray, SourceArray
from xassess.threads import n_threads

_GROUP = "__group__"


def run(job: Job) -> list[Any]:
    """The outputs of the job's `finish`, each with the kept dims last. Lazy if any array is."""
    job = in_parts(job)
    if not any(leaf.is_lazy for leaf in job.leaves):
        return tiles.score(job, n_threads())
    from xassess.engine.graph import score_lazily

    return score_lazily(job)


def run_first(job: Job) -> list[Any]:
    """As `run`, for a pass whose result the next pass over the same data needs.

    Large chunked data are read again for that one, since all would wait in memory otherwise.
    """
    job = in_parts(job)
    if any(leaf.is_lazy and leaf.data.nbytes > HELD_BYTES for leaf in job.leaves):
        from dask.base import tokenize

        from xassess.engine.rereading import read_again

        token = tokenize([leaf.data.name for leaf in job.leaves if leaf.is_lazy], job.reduced)

        def reread(leaf: SourceArray) -> SourceArray:
            cuts = zip(leaf.axes, leaf.data.numblocks, strict=True) if leaf.is_lazy else ()
            is_held = any(
                n > 1 and set(getattr(axis, "dims", [axis])) & set(job.reduced) for axis, n in cuts
            )
            return SourceArray(read_again(leaf.data, token), leaf.axes) if is_held else leaf

        job = job.with_leaves(list(map(reread, job.leaves)), job.sizes)
    return run(job)


def _lookup(sizes: Sequence[int], table: Array, *codes: Array) -> Array:
    group = np.ravel_multi_index(np.broadcast_arrays(*codes), tuple(sizes), mode="clip")
    along = [axis for axis, n in enumerate(group.shape) if n > 1]
    if len(along) == 1 and table.shape[along[0] + 1] == 1:
        values = np.moveaxis(table[group.ravel()].squeeze(along[0] + 1), 0, along[0])
    else:
        values = np.take_along_axis(table, group[None], axis=0)[0]
    for numbers in codes:
        values = np.where(numbers < 0, np.nan, values) if (numbers < 0).any() else values
    return values


def per_value(job: Job, result: ArrayOrLazy) -> Field:
    """A result per slot and cell, as a field that gives each of the job's values its own."""
    if not job.codes:
        return SourceArray(result, job.kept)
    sizes = [codes.n for codes in job.codes]
    table = SourceArray(
        result.reshape((prod(sizes), *result.shape[len(sizes) :])), (_GROUP, *job.kept)
    )
    return MappedArray(
        partial(_lookup, sizes), (table, *(codes.field for codes in job.codes)), (_GROUP,)
    )
