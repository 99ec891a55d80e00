"""What is resampled: runs of a series in circular blocks, or independent units."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.bootstrap.runs import (
    Runs,
    Series,
    as_rows,
    cut_runs,
    doubtful_dim,
    find_places,
    find_series,
    in_order,
    shared_runs,
    through_space,
)
from xassess.bootstrap.settings import MAX_RUNS, Bootstrap, block_length
from xassess.bootstrap.statements import TIMES, noun_for, plural
from xassess.coords import calendars
from xassess.coords.tables import is_id_name
from xassess.coords.units import conversion
from xassess.engine.groups import Given, by_labels
from xassess.engine.plan import Plan, as_names
from xassess.errors import InputError, examples
from xassess.fields import Array, SourceArray
from xassess.folds import Folds, SpaceBlocks
from xassess.folds.folds import labels_for
from xassess.metrics.metric import Dims
from xassess.pairing.pair import Pair


@dataclass(frozen=True)
class Units:
    runs: Runs
    is_serial: bool
    #: How many units each stratum has; they are numbered stratum by stratum.
    strata: tuple[int, ...] | None
    description: str
    #: What the units are, such as "times" or "stations", and the dims that they lie along.
    noun: str
    dims: tuple[Hashable, ...]
    along_time: bool = False

    @property
    def dof(self) -> int:
        """The degrees of freedom of a variance from all blocks."""
        n = self.runs.n
        return max((n // block_length(n) if self.is_serial else n) - 1, 1)


def resampled_dims(plan: Plan, over: Dims) -> set[Hashable]:
    pair = plan.pair
    dims = plan.reduced if over is None else plan.find_dims(over, "over")
    if over is not None and (
        others := [d for d in dims if d not in plan.reduced or d not in pair.obs.sizes]
    ):
        raise InputError(
            f"over= names {examples(others)}, but only reduced dims of the observations can be "
            "resampled."
        )
    return {dim for dim in dims if pair.obs.sizes.get(dim, 1) > 1}


def _numbered(labels: xr.Variable) -> Series:
    """One step for each distinct label from 0."""
    distinct, steps = np.unique(labels.values, return_inverse=True)
    return in_order("blocks", labels.dims, steps.reshape(labels.shape) - int(distinct[0] < 0))


def _labels(pair: Pair, given: Given | Folds, dims: set[Hashable], argument: str) -> xr.Variable:
    given = labels_for(given, pair) if isinstance(given, Folds) else given
    field = by_labels(pair, given).codes.field
    assert isinstance(field, SourceArray)
    labels = xr.Variable(field.axes, field.data)
    if not dims & set(labels.dims):
        raise InputError(
            f"The labels of {argument}= lie along {examples(labels.dims)}, which is not resampled."
        )
    valid = labels >= 0
    if not valid.all():  # the estimate must not change, so these count as one more
        labels = labels.where(valid, labels.max() + 1)
    return labels


def _of_steps(pair: Pair, series: Series, count: int) -> xr.Variable:
    if count < 1:
        raise InputError(f"block= counts steps from 1, not {count}.")
    if series.kind != "space" or series.steps.ndim == 1:
        return series.steps.copy(
            data=np.where(series.steps >= 0, series.clock[series.steps] // count, -1)
        )
    rows, columns = (as_rows(pair, [dim]).steps // count for dim in series.steps.dims)
    return rows * (columns.max() + 1) + columns


def _blocks(pair: Pair, dims: set[Hashable], block: Any) -> tuple[xr.Variable, str]:
    """Each value's block, and what the blocks are."""
    is_text = isinstance(block, str) and not pair.has_variable(block)
    if isinstance(block, Integral) and not isinstance(block, np.timedelta64):
        series = find_series(pair, dims)
        if block == 1:
            return as_rows(
                pair, series.steps.dims
            ).steps, f"single {'steps' if series.kind == 'time' else 'rows'}"
        return _of_steps(pair, series, int(block)), f"blocks of {block} along {series.kind}"
    if (isinstance(block, Real) and not isinstance(block, np.timedelta64)) or (
        is_text and conversion(block, "m")
    ):
        cells = SpaceBlocks(None, block).split(pair.placeholder())
        return _labels(pair, cells, dims, "block"), f"blocks of {block}"
    if not is_text and not isinstance(block, timedelta | np.timedelta64):
        return _labels(pair, block, dims, "block"), "blocks by label"
    times = pair.times_along(dims)
    if times is None or not calendars.holds_dates(times):
        raise InputError(
            f"block={block!r} is no variable and no distance, and as a period it needs reduced "
            "dates."
        )
    if not pair.times.is_forecast and (axis := pair.times.axis) and axis.stamps.dims == times.dims:
        times = axis.calendar_dates()
    known, numbers = times.notnull().values, np.full(times.shape, -1)
    dates = times.values[known]
    numbers[known] = np.searchsorted(
        calendars.period_edges(dates, block, "block"), calendars.to_ticks(dates), "right"
    )
    return times.copy(data=numbers), f"blocks of {block}"


def _bundled(units: Array, strata: Array, most: int) -> tuple[Array, Array]:
    """New numbers for the units, stratum by stratum, and each stratum's count of them.

    Sums of independent units are independent, so dealing many into fewer changes no variance.
    """
    sizes = np.bincount(strata)
    counts = (
        sizes
        if len(units) <= most
        else np.clip(sizes * most // len(units), np.minimum(sizes, 8), None)
    )
    order = np.lexsort(
        (units if len(units) <= most else np.random.default_rng(0).permutation(units), strata)
    )
    within = np.arange(len(units)) - np.repeat(sizes.cumsum() - sizes, sizes)
    numbers = np.empty_like(units)
    numbers[order] = np.repeat(counts.cumsum() - counts, sizes) + within % np.repeat(counts, sizes)
    return numbers, counts


def _independent(
    plan: Plan,
    blocks: xr.Variable,
    strata: xr.Variable | None,
    most: int,
    what: str,
    noun: str,
) -> Units:
    series = _numbered(blocks)
    steps, n = series.steps, len(series.clock)
    stratum = np.zeros(n, np.int64)
    if strata is not None:
        pairs = pd.unique(
            (steps * (strata.max() + 1) + strata).where(steps >= 0, -1).values.ravel()
        )
        units, stratum_of_unit = np.divmod(pairs[pairs >= 0], int(strata.max()) + 1)
        if len(units) > n:
            raise InputError(
                "Each resampled unit must lie within one stratum: check block= and over=."
            )
        stratum[units] = stratum_of_unit
    numbers, counts = _bundled(np.arange(n), stratum, most)
    series = in_order("blocks", steps.dims, np.append(numbers, -1)[steps.values])
    description = f"{n} independent {what}"
    if strata is None:
        return Units(cut_runs(plan, series, most), False, None, description, noun, steps.dims)
    sizes = tuple(counts[counts > 0].tolist())
    return Units(
        shared_runs(plan, series),
        False,
        sizes,
        f"{description} in {len(sizes)} strata",
        "samples of this design",
        steps.dims,
    )


def _noun(pair: Pair, dims: tuple[Hashable, ...], block: Any = None) -> str:
    """What is resampled along these dims, in blocks of this kind."""
    times, name = pair.times_along(dims), getattr(block, "name", block)
    is_label = isinstance(name, str) and (name is not block or pair.has_variable(name))
    if times is not None and times.dims == dims:
        # The rows of a long table share their times, so labels along them may be of anything.
        is_long = len(np.unique(times.values)) < times.size
        return plural(name) if is_long and is_label and "." not in name else TIMES
    return plural(name) if is_label and name != "fold" else noun_for(pair, dims)


def _in_blocks(plan: Plan, series: Series, noun: str) -> Units:
    runs = cut_runs(plan, series, MAX_RUNS)
    description = (
        f"circular blocks along {series.kind}, each {block_length(runs.n)}/{runs.n} of the series"
    )
    return Units(runs, True, None, description, noun, series.steps.dims, series.kind != "space")


def _find_units(plan: Plan, dims: set[Hashable], settings: Bootstrap, most_units: int) -> Units:
    pair = plan.pair
    strata = None if settings.strata is None else _labels(pair, settings.strata, dims, "strata")
    if settings.has_own_blocks:
        blocks, what = _blocks(pair, dims, settings.block)
        if dims and not np.ptp(blocks.values):
            raise InputError(f"block= leaves a single block of the data ({what}): make it smaller.")
        noun = _noun(pair, blocks.dims, settings.block)
        return _independent(plan, blocks, strata, most_units, what, noun)
    if strata is not None:
        return _independent(
            plan,
            as_rows(pair, dims & set(strata.dims)).steps,
            strata,
            most_units,
            "rows",
            "rows",
        )
    series = find_series(pair, dims)
    if series.kind == "rows" and (dim := doubtful_dim(pair, series.steps.dims)) is not None:
        if settings.over is None:
            raise InputError(
                f"The numbers along {dim!r} could be steps of a series or independent rows. Pass "
                f"block=1 for rows, block= with a number of steps, or over={dim!r} to treat it as "
                "a series."
            )
        series = as_rows(pair, [dim])._replace(kind=str(dim))
    noun = (
        _noun(pair, series.steps.dims)
        if series.kind != "space"
        else noun_for(pair, series.steps.dims)
    )
    if series.kind == "rows":
        return _independent(plan, series.steps, None, most_units, "rows", noun)
    return _in_blocks(plan, series, noun)


def _follows_dates(blocks: xr.Variable, series: Series) -> bool:
    """Whether all rows of one date lie in one block."""
    steps, labels = (
        codes.set_dims(blocks.sizes | series.steps.sizes) for codes in (series.steps, blocks)
    )
    pairs = pd.DataFrame({"step": steps.values.ravel(), "block": labels.values.ravel()})
    return not pairs[pairs.step >= 0].drop_duplicates().step.duplicated().any()


def _of_columns(plan: Plan, names: list[str], settings: Bootstrap, most_units: int) -> list[Units]:
    """The units that columns of a long table name: its dates, and its stations or the like.

    Blocks of the user's own stand in for the dates if they follow those, and else for the stations.
    """
    pair, dims = plan.pair, resampled_dims(plan, None)
    series, ways = find_series(pair, dims), []
    given, are_of_dates = None, False
    if settings.has_own_blocks:
        blocks, what = _blocks(pair, dims, settings.block)
        if isinstance(settings.block, Integral) and settings.block == 1:  # a step, of many rows
            blocks = series.steps
        are_of_dates = series.kind == "time" and _follows_dates(blocks, series)
        noun = TIMES if are_of_dates else _noun(pair, blocks.dims, settings.block)
        noun = "places" if noun == TIMES and not are_of_dates else noun
        given = _independent(plan, blocks, None, most_units, what, noun)
    for name in names:
        is_date = name == pair.obs.time or pair.times.means_valid_time(name)
        if given is not None and is_date == are_of_dates:
            ways.append(given)
        elif is_date:
            ways.append(_in_blocks(plan, series, TIMES))
        elif is_id_name(name) and (places := find_places(pair, dims)) is not None:
            ways.append(_in_blocks(plan, through_space(*places), plural(name)))
        else:
            labels, noun = _labels(pair, name, dims, "over"), plural(name)
            strata = (
                None if settings.strata is None else _labels(pair, settings.strata, dims, "strata")
            )
            ways.append(_independent(plan, labels, strata, most_units, noun, noun))
    return ways


def find_ways(plan: Plan, settings: Bootstrap, most_units: int) -> list[Units]:
    """The units of each way of resampling. Only `over=` asks for several, as times and stations."""
    pair = plan.pair
    if settings.over is None or settings.over is ...:
        dims = resampled_dims(plan, settings.over)
        return [_find_units(plan, dims, settings, most_units)]
    columns, names = [], []
    for name in as_names(settings.over):
        is_dim = plan.dim_called(name) in plan.sizes
        if isinstance(name, str) and not is_dim and pair.has_variable(name):
            columns.append(name)
        else:
            names.append(name)
    # On a map each station is scored by itself, and only the rest of `over=` is left to resample.
    pooled = [name for name in names if plan.dim_called(name) not in plan.kept]
    dims = resampled_dims(plan, pooled or names)
    ways = _of_columns(plan, columns, settings, most_units) if columns else []
    while dims or not ways:
        ways.append(_find_units(plan, dims, settings, most_units))
        dims -= set(ways[-1].dims)
        if ways[-1].noun == TIMES:  # a forecast's leads go with its starts
            dims -= {pair.times.lead_dim}
        # The user's blocks and strata have served their way.
        settings = replace(settings, block="auto", strata=None)
    return list({way.noun: way for way in ways}.values())
