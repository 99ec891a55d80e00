"""Combining a side's steps into periods: means, totals or extremes, where enough are present."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from xassess.chunks import rechunked
from xassess.coords.calendars import SECOND, Step
from xassess.coords.directions import mean_direction
from xassess.coords.units import as_amount, months_in_rate
from xassess.errors import InputError
from xassess.fields import Array, Field, MappedArray, SourceArray, as_array
from xassess.pairing.side import Side
from xassess.states.moments import Errors
from xassess.states.operands import OBS, PRED, WEIGHT
from xassess.states.tile import Tile
from xassess.threads import each, n_threads

if TYPE_CHECKING:
    import dask.array as da

_BLOCK_SIZE = 2**24
_SLAB_SIZE = 2**21


@dataclass(frozen=True)
class Periods:
    """The steps of each period, period by period. A step may serve several."""

    #: The position of each step, the number of its period, and its weight in a mean.
    steps: Array
    numbers: Array
    weights: Array
    #: How many steps each period must have.
    needed: Array


def _sums(values: Array, numbers: Array, weights: Array) -> tuple[Array, Array, Array]:
    """For each period along the first axis: the values present, their weight and their total."""
    along = (-1,) + (1,) * (values.ndim - 1)
    zero = np.zeros((1,) * values.ndim, np.float32)
    tile = Tile(
        shape=values.shape,
        reduced=(True,) + (False,) * (values.ndim - 1),
        operands={OBS: zero, PRED: values, WEIGHT: weights.reshape(along)},
        slots=(numbers.reshape(along),),
        n_slots=numbers[-1] + 1,
    )
    sums = Errors().read(Errors().summarise(tile))
    return sums.count, sums.weight, sums.total("error")


def _combine(
    values: Array, numbers: Array, weights: Array, needed: Array, how: str, period: float | None
) -> Array:
    """One value for each period along the first axis."""
    numbers, needed = numbers - numbers[0], needed.reshape((-1,) + (1,) * (values.ndim - 1))

    def of_numbers(values: Array) -> Array:
        if how in ("max", "min"):
            firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
            count = np.add.reduceat(values == values, firsts, dtype=np.int64)
            result = (np.fmax if how == "max" else np.fmin).reduceat(values, firsts).astype(float)
        else:
            count, weight, total = _sums(
                values, numbers, weights if how == "mean" else np.ones(len(numbers))
            )
            result = total / weight if how == "mean" else total
        return np.where(count >= needed, result, np.nan)

    with np.errstate(invalid="ignore"):
        return mean_direction(of_numbers, values, period)


def _in_memory(
    field: Field, dims: tuple[Hashable, ...], periods: Periods, combine: Callable[..., Array]
) -> Array:
    """Slab by slab, so that values which are gathered or converted are never there all at once."""
    n, per_step = len(periods.numbers), prod(field.sizes.values()) // len(periods.numbers)
    firsts = np.unique(periods.numbers[:: max(_SLAB_SIZE // per_step, 1)])
    cuts = [
        *zip(firsts, np.searchsorted(periods.numbers, firsts), strict=True),
        (len(periods.needed), n),
    ]

    def slab(ends: tuple[tuple[int, int], tuple[int, int]]) -> Array:
        (first, start), (last, stop) = ends
        values = field.read(dims, {dims[0]: slice(start, stop)}, {})
        return combine(
            values,
            periods.numbers[start:stop],
            periods.weights[start:stop],
            periods.needed[first:last],
        )

    slabs = list(pairwise(cuts))
    if len(slabs) > 1:  # a file is read once, not by each thread
        field.read(dims, {dims[0]: slice(0, 1)}, {})
    return np.concatenate(list(each(slab, slabs, n_threads())))


def _lazily(data: "da.Array", periods: Periods, combine: Callable[..., Array]) -> "da.Array":
    import dask.array as da

    numbers = periods.numbers
    # Move each cut between chunks back to the start of its period.
    firsts = np.unique(numbers.take(np.cumsum((0, *data.chunks[0][:-1])), mode="clip"))
    steps = tuple(np.diff(np.searchsorted(numbers, firsts), append=len(numbers)).tolist())
    counts = tuple(np.diff(firsts, append=len(periods.needed)).tolist())
    too_large = max(steps) * prod(data.chunksize[1:]) > max(_BLOCK_SIZE, 2 * prod(data.chunksize))
    data = rechunked(data, (steps, *(["auto"] * (data.ndim - 1) if too_large else data.chunks[1:])))
    axes = tuple(range(data.ndim))
    return da.blockwise(
        combine, axes, data, axes,
        da.from_array(numbers, chunks=(steps,)), (0,),
        da.from_array(periods.weights, chunks=(steps,)), (0,),
        da.from_array(periods.needed, chunks=(counts,)), (0,),
        adjust_chunks={0: counts}, align_arrays=False, meta=np.empty((0,) * data.ndim),
    )  # fmt: skip


def as_amounts(side: Side, durations: xr.Variable, step: Step) -> Side:
    """A rate as what it amounts to over each step's ticks; anything else as it is."""
    if (amount := as_amount(side.units or "")) is None:
        return side
    factors = durations.values / SECOND / amount[1]
    if step.months and (months := months_in_rate(side.units or "")):
        factors = np.full(durations.shape, step.months / months)
    field = side.field
    if (factors != 1).any():
        field = MappedArray(np.multiply, (field, SourceArray(factors, durations.dims)))
    return replace(side, field=field, attrs={**side.attrs, "units": amount[0]})


def combined(side: Side, dim: Hashable, periods: Periods, how: str) -> Side:
    """The side with one value per period along `dim`, and no labels there."""
    field = side.field.take(dim, xr.Variable((dim,), periods.steps))
    side = replace(side, field=field, frame=side.frame.drop_dims([dim], errors="ignore"))
    if len(periods.needed) == len(periods.numbers) and (periods.needed == 1).all():
        return side
    is_event_extreme = side.dtype.kind == "b" and how in ("max", "min")
    if not is_event_extreme and (side.holds_classes or side.dtype.kind == "b"):
        raise InputError(f"{side.label} holds classes or events, which time= cannot average.")
    if side.period is not None and how != "mean":
        raise InputError(f"{side.label} holds directions, which have no {how}. Pass how='mean'.")
    dims = (dim, *(other for other in field.sizes if other != dim))
    combine = partial(_combine, how=how, period=side.period)
    data: Array | da.Array
    if field.is_lazy:
        data = _lazily(
            xr.Variable(tuple(field.sizes), as_array(field)).transpose(*dims).data, periods, combine
        )
    else:
        data = _in_memory(field, dims, periods, combine)
    if how in ("max", "min"):
        return replace(side, field=SourceArray(data, dims))
    return replace(
        side, field=SourceArray(data, dims), dtype=side.dtype_of_means, blended_by="time"
    )
