"""The simple predictions that a model must beat: persistence and climatology."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from xassess.chunks import whole_along
from xassess.coords import calendars
from xassess.coords.directions import mean_direction
from xassess.coords.inputs import UserData, as_labelled
from xassess.coords.labels import factorize, match_labels, require_distinct
from xassess.coords.matching import match_dates
from xassess.coords.periods import SeriesSteps
from xassess.coords.tables import repeated_rows
from xassess.coords.times import PERIOD, as_valid_time, lead_lengths, times_along
from xassess.engine.anomalies import BY_MONTH, years_of
from xassess.engine.groups import By, by_labels, each_of, joint_codes
from xassess.errors import InputError
from xassess.fields import Array, in_memory, with_room_for_gaps
from xassess.folds import Folds
from xassess.folds.folds import rows_of
from xassess.folds.samples import numbers_within
from xassess.pairing.forecasts import as_series
from xassess.pairing.names import with_columns
from xassess.pairing.options import Options
from xassess.pairing.pair import Pair
from xassess.pairing.pairer import start_pair
from xassess.pairing.side import Side
from xassess.pairing.tables import dated_rows
from xassess.pairing.variables import scored_names

if TYPE_CHECKING:
    import dask.array as da
    from scipy.sparse import csr_array

_MAX_MEMBERS_OF_ALL_STEPS = 300_000_000
_VALUES_IN_A_CHUNK = 2**23
Data = TypeVar("Data", xr.DataArray, xr.Dataset)
#: A number of steps or a duration, or several, as in a forecast's lead coordinate.
Steps: TypeAlias = calendars.Duration | Sequence[calendars.Duration] | xr.DataArray | ArrayLike


def _with_itself(
    obs: UserData, purpose: str, source: xr.Dataset | None
) -> tuple[Pair, xr.Variable]:
    """The observations as a pair, for its way of finding times and groups, and their times."""
    if not isinstance(obs := as_labelled(obs), xr.DataArray):
        raise InputError(f"{purpose} takes a DataArray, a Dataset or a Series.")
    side = Side.of(obs, "obs", obs.coords.to_dataset() if source is None else source)
    side = replace(side, field=in_memory(side.field))
    pair = start_pair(side, side, Options())
    if (times := pair.times_along(pair.observed_dims)) is None:
        raise InputError(
            f"{purpose} needs a dim of time, and {side.label} has {tuple(side.sizes)}."
        )
    return pair, times


def _series_of_rows(pair: Pair, times: xr.Variable) -> Array | None:
    """In a long table, the station and layer of each row, which each have their own baseline."""
    rows = dated_rows(with_columns(pair.given.obs))
    return None if rows is None or times.dims != (rows.dim,) else rows.series_codes()


def _in_own_series(series: Array, steps: Array, earlier: Array, owner: str) -> Array:
    """For each row the one of its series at each of the `earlier` steps, or -1."""
    n_steps = steps.max() + 1
    rows = pd.Index(np.where(series < 0, -2 - np.arange(len(series)), series * n_steps + steps))
    if rows.has_duplicates:
        raise repeated_rows(owner, ["station", "date"])
    is_known = (earlier >= 0) & (series >= 0)[:, None]
    wanted = np.where(is_known, series[:, None] * n_steps + earlier, -1)
    return rows.get_indexer(pd.Index(wanted.ravel())).reshape(wanted.shape)


def _has_steps(side: Side) -> bool:
    return times_along(side.times, side.sizes) is not None


def _of_each(
    data: UserData, baseline: Callable[[UserData, xr.Dataset | None], xr.DataArray]
) -> Any:
    """The baseline of an array, or of each variable that has a time, beside what describes them."""
    ds = as_labelled(data)
    if not isinstance(ds, xr.Dataset):
        return baseline(ds, None)
    names = [name for name in scored_names(ds) if _has_steps(Side.of(ds[name], "obs", ds))]
    baselines = {name: baseline(ds[name], ds) for name in names}
    coords = {
        name: c for result in baselines.values() for name, c in result.coords.variables.items()
    }
    coords = {name: c for name, c in coords.items() if name not in ds.data_vars}
    return ds.assign_coords(coords).assign(
        {name: result.variable for name, result in baselines.items()}
    )


def _labelled(
    pair: Pair, values: xr.Variable, kind: str, coords: Mapping[Any, xr.Variable | Array]
) -> xr.DataArray:
    """With attrs that say what it is, and that its time is the one at which it holds."""
    times, frame = pair.times, pair.frame
    if times.valid is not None and not times.is_forecast:
        frame = as_valid_time(frame, times.valid)
    kept = {
        name: variable
        for name, variable in frame.variables.items()
        if set(variable.dims) <= set(values.dims) and name not in coords
        if variable.ndim or name not in values.dims
    }
    if pair.clock is not None:
        given = pair.given.obs.frame.variables
        zoned = [name for name in given if isinstance(given[name].dtype, pd.DatetimeTZDtype)]
        kept |= {name: given[name] for name in zoned if name in kept}
    attrs = {**pair.obs.attrs, "baseline": kind}
    baseline = xr.DataArray(values, {**kept, **coords}, name=pair.obs.name, attrs=attrs)
    # Arithmetic keeps attrs but drops the encoding, so the encoding marks an unchanged baseline.
    baseline.encoding = {"baseline": kind}
    return baseline


def _earlier(times: Array, step: Any, unit: calendars.Step | None) -> Array:
    """For each time the position of the one that much earlier, or -1. A number counts `unit`s."""
    is_count = isinstance(step, Real) and not isinstance(step, np.timedelta64)
    if times.dtype.kind not in "MO":
        if not is_count:
            raise InputError(f"steps={step!r} needs dates; along numbers it counts steps.")
        gaps = np.diff(np.unique(times))
        return match_labels(times, times - step * (gaps.min() if len(gaps) else 1), None).positions
    spacing, count = calendars.step_of(times), step if is_count else 1
    unit = (unit or spacing) if is_count else calendars.Step.named(step, "steps")
    if unit is None:
        return np.full(len(times), -1)
    if unit.months and spacing and spacing.months:
        months = calendars.month_numbers(times)  # mid-month stamps are not a whole month apart
        return match_labels(months, months - int(count * unit.months), None).positions
    ticks = calendars.add_months(times, -int(count * unit.months)) - round(count * unit.ticks)
    return match_dates(times, calendars.from_ticks(ticks, times))


def _rows_by_step(
    dates: Array, step_of_row: Array, series: Array | None
) -> list[tuple[calendars.Step | None, Array]]:
    """The rows of the series that have each step. None is the step of all dates together."""
    dated = step_of_row >= 0
    if series is None or dates.dtype.kind not in "MO":
        return [(None, dated)]
    rows = np.flatnonzero(dated & (series >= 0))
    steps = SeriesSteps.of(calendars.to_ticks(dates)[step_of_row[rows]], series[rows])
    if steps is None:
        return [(None, dated)]
    common = steps.common if steps.are_hidden_by(calendars.step_of(dates)) else 0
    ticks = np.where(steps.are_regular, steps.gaps, common)[series[rows]]
    return [
        (calendars.Step(ticks=int(length)) if length else None, rows[ticks == length])
        for length in np.unique(ticks)
    ]


def _persistence(obs: UserData, source: xr.Dataset | None, steps: Any) -> xr.DataArray:
    pair, times = _with_itself(obs, "persistence", source)
    dim = times.dims[0]
    if (series := _series_of_rows(pair, times)) is None:
        require_distinct(times.values, pair.obs.label, dim)
    step_of_row, dates = factorize(times.values)
    if not isinstance(steps, xr.DataArray):
        steps = xr.DataArray(steps, dims=("lead",) * np.ndim(steps))
    leads, name = steps.variable.to_base_variable(), steps.dims[0] if steps.ndim else steps.name
    if leads.ndim > 1 or (leads.dtype.kind in "iufm" and (leads.values.astype(float) < 0).any()):
        raise InputError("steps= is one number of steps from 0 on, or a lead coordinate of them.")
    if leads.ndim and (name in pair.sizes or pair.times.lead_dim is not None):
        raise InputError(
            f"These observations are on start dates and {name!r} already, so they lack "
            "the values before each start. Pass them on plain time, or steps=1 for the previous "
            "start."
        )
    counts, unit = leads.values, None
    are_counted_on_dates = leads.dtype.kind != "m" and times.dtype.kind in "MO"
    if are_counted_on_dates and (lengths := lead_lengths(name, leads)):
        counts, are_months = lengths
        unit = calendars.Step(months=1) if are_months else calendars.Step(ticks=1)
    positions = np.full((len(times), counts.size), -1)
    for step, rows in _rows_by_step(dates, step_of_row, series):
        found = np.stack([_earlier(dates, count, unit or step) for count in counts.flat], -1)
        if PERIOD in leads.attrs:  # the period that begins at the start was not yet known then
            found = np.append(_earlier(dates, leads.attrs[PERIOD], None), -1)[found]
        positions[rows] = found[step_of_row[rows]]
    series = np.where(step_of_row < 0, -1, 0 if series is None else series)
    positions = _in_own_series(series, step_of_row, positions, pair.obs.label)
    earlier = xr.Variable((dim, *leads.dims), positions.reshape(len(times), *leads.shape))
    # With gaps or without, in memory or in chunks, it has one dtype.
    gathered = pair.obs.gather(dim, earlier)
    values = replace(gathered, field=with_room_for_gaps(gathered.field)).variable()
    if leads.ndim:  # an analysis' own start and lead give way to the new ones
        obs_side = pair.obs
        if pair.times.is_forecast:
            obs_side = as_series(obs_side)
        elif pair.times.valid:
            obs_side = obs_side.without([pair.times.start, pair.times.lead])
        pair = replace(pair, obs=obs_side, pred=obs_side)
    return _labelled(pair, values, "persistence", dict.fromkeys(leads.dims, leads))


def persistence(obs: Data, steps: Steps = 1) -> Data:
    """The value `steps` earlier by the clock, not by position: missing after an absent step.

    `steps` is a number of steps, a duration such as "24h", or a forecast's lead coordinate, which
    adds its dim. The result is labelled by the time that it predicts.
    """
    return _of_each(obs, partial(_persistence, steps=steps))


@dataclass(frozen=True)
class _OtherYears:
    """Stands for the large matrix that adds up each group's bins of the other years."""

    n_years: int
    n_groups: int

    def __matmul__(self, by_bin: Array) -> Array:
        # The years before and those after, since a total less the own year would keep its rounding.
        by_year = by_bin.reshape(self.n_years, self.n_groups, -1)
        others = np.zeros(by_year.shape)
        others[1:] += by_year[:-1].cumsum(axis=0)
        others[:-1] += by_year[:0:-1].cumsum(axis=0)[::-1]
        return others.reshape(by_bin.shape)

    def tocsr(self) -> "csr_array":
        from scipy.sparse import csr_array, identity, kron

        return csr_array(kron(csr_array(1 - np.eye(self.n_years)), identity(self.n_groups)))


_OfBins: TypeAlias = "csr_array | _OtherYears"


def _sources(
    pair: Pair, times: xr.Variable, groups: xr.Variable, folds: Folds | None, in_sample: bool
) -> list[tuple["csr_array", _OfBins, Array]]:
    """For each repeat: the steps in each bin, the bins in each mean, and the mean of each step."""
    from scipy.sparse import csr_array, identity, vstack

    def spread(numbers: xr.Variable) -> Array:
        return numbers.set_dims(groups.sizes).values.ravel()

    def marks(rows: Array, n_rows: int) -> csr_array:
        steps = np.flatnonzero(rows >= 0)
        return csr_array((np.ones(len(steps)), (rows[steps], steps)), (n_rows, len(rows)))

    group, n = groups.values.ravel(), int(groups.max()) + 1
    if folds is None:
        years = np.zeros(len(group)) if in_sample else spread(years_of(pair, times))
        distinct, year = np.unique(years, return_inverse=True)
        bins = np.where(group >= 0, year * n + group, -1)
        others = csr_array(identity(n)) if in_sample else _OtherYears(len(distinct), n)
        return [(marks(bins, len(distinct) * n), others, bins)]

    sizes, splits = rows_of(folds, pair.placeholder())
    if not sizes.keys() <= groups.sizes.keys():
        raise InputError(
            "A climatology needs folds in time: in space, a tested cell has no training values."
        )
    splits = splits.take(numbers_within(sizes, groups.sizes))
    sources: list[tuple[csr_array, _OfBins, Array]] = []
    for repeat, tested in enumerate(splits.labels.astype(np.int64)):
        rows = []
        for fold in range(folds.n_folds):
            is_trained = splits.partition.train(repeat * folds.n_folds + fold)[splits.sample_of_row]
            rows.append(marks(np.where(is_trained, group, -1), n))
        means = np.where((group >= 0) & (tested >= 0), tested * n + group, -1)
        sources.append((csr_array(vstack(rows)), csr_array(identity(folds.n_folds * n)), means))
    return sources


def _means(bins: "csr_array", of_bins: _OfBins, mean_of_step: Array, values: Array) -> Array:
    series = values.reshape(-1, len(mean_of_step)).T
    valid = ~np.isnan(series)
    with np.errstate(invalid="ignore"):
        means = of_bins @ (bins @ np.where(valid, series, 0)) / (of_bins @ (bins @ valid))
    # A last row serves the steps without a mean, which are numbered -1.
    means = np.pad(means, [(0, 1), (0, 0)], constant_values=np.nan)
    return means[mean_of_step].T.reshape(values.shape)


def _members(
    pair: Pair,
    groups: xr.Variable,
    member: Hashable,
    bins: "csr_array",
    of_bins: _OfBins,
    mean_of_step: Array,
) -> xr.Variable:
    _require_few_members(bins, of_bins, mean_of_step)
    pools = (of_bins.tocsr() @ bins).sorted_indices()
    sizes = np.diff(pools.indptr)
    place = np.arange(sizes[mean_of_step[mean_of_step >= 0]].max(initial=1))
    used = (mean_of_step[:, None] >= 0) & (place < sizes[mean_of_step][:, None])
    entries = np.where(used, pools.indptr[mean_of_step][:, None] + place, 0)
    positions = np.where(used, np.append(pools.indices, 0)[entries], -1)
    side = replace(pair.obs, field=with_room_for_gaps(pair.obs.field)).flattened(groups.dims)
    values = side.variable().transpose(groups.dims[0], ...)
    taken = (
        _at_steps(values.data, positions)
        if values.chunks is None
        else _lazily(values.data, positions)
    )
    shape = *groups.shape, *taken.shape[1:]
    return xr.Variable((*groups.dims, member, *values.dims[1:]), taken.reshape(shape))


def _require_few_members(bins: "csr_array", of_bins: _OfBins, mean_of_step: Array) -> None:
    most = int((of_bins @ bins.sum(axis=1)[:, None]).max())
    if most * len(mean_of_step) > _MAX_MEMBERS_OF_ALL_STEPS:
        raise InputError(
            f"member= would give each of {len(mean_of_step):,} steps up to {most:,} members, and "
            f"their product may reach {_MAX_MEMBERS_OF_ALL_STEPS:,}. Use smaller groups, as with "
            "by='time.dayofyear'."
        )


def _at_steps(values: Array, positions: Array) -> Array:
    """The values at these positions along their first axis, and NaN for -1."""
    taken = values[positions]
    taken[positions < 0] = np.nan
    return taken


def _lazily(values: "da.Array", positions: Array) -> "da.Array":
    """Each task takes the members of some steps from the whole series of some cells."""
    import dask.array as da

    values = whole_along(values, [0])
    per_step = positions.shape[1] * prod(values.chunksize[1:])
    steps = da.from_array(positions, chunks=(max(_VALUES_IN_A_CHUNK // per_step, 1), -1))
    cells = tuple(range(3, values.ndim + 2))
    meta = np.empty((0,) * (values.ndim + 1), values.dtype)
    arguments = values, (0, *cells), steps, (1, 2)
    return da.blockwise(_at_steps, (1, 2, *cells), *arguments, concatenate=True, meta=meta)


def _climatology(
    obs: UserData,
    source: xr.Dataset | None,
    by: By,
    folds: Folds | None,
    member: Hashable,
    in_sample: bool,
) -> xr.DataArray:
    pair, times = _with_itself(obs, "climatology", source)
    if in_sample and folds is not None:
        raise InputError("Give folds= or in_sample=True, not both.")
    if pair.obs.holds_classes:
        raise InputError(f"{pair.obs.label} holds classes, which have no mean.")
    by = None if isinstance(by, str) and by == BY_MONTH and not calendars.holds_dates(times) else by
    groups = xr.Variable(times.dims, np.zeros(times.shape, int)) + joint_codes(
        [by_labels(pair, item) for item in each_of(by)]
    )
    if (series := _series_of_rows(pair, times)) is not None:
        rows = xr.Variable(times.dims, series)
        groups = (groups * (series.max() + 1) + rows).where((groups >= 0) & (rows >= 0), -1)
    if pair.times.is_forecast and (lead := pair.times.lead_dim) not in (None, *groups.dims):
        n = pair.sizes[lead]  # each lead has means of its own, from its own valid times
        groups = (groups * n + xr.Variable((lead,), np.arange(n))).where(groups >= 0, -1)
    values, dims, repeats = pair.obs.variable(), list(groups.dims), []
    if values.chunks is not None and member is None:
        values = values.copy(data=whole_along(values.data, values.get_axis_num(dims)))
    for pools in _sources(pair, times, groups, folds, in_sample):
        if member is None:
            options: dict[str, Any] = {"dask": "parallelized", "output_dtypes": [float]}
            means = xr.apply_ufunc(
                partial(mean_direction, partial(_means, *pools), period=pair.obs.period),
                values,
                input_core_dims=[dims],
                output_core_dims=[dims],
                **options,
            )
            repeats.append(means.transpose(*values.dims))
        else:
            repeats.append(_members(pair, groups, member, *pools).transpose(member, *values.dims))
    if member is not None:
        most = max(ensemble.sizes[member] for ensemble in repeats)
        repeats = [
            ensemble.pad({member: (0, most - ensemble.sizes[member])})
            if len(repeats) > 1
            else ensemble
            for ensemble in repeats
        ]
    result = repeats[0] if len(repeats) == 1 else xr.Variable.concat(repeats, "repeat")
    kind = f"{'in-sample' if in_sample else 'leave-out'} climatology"
    return _labelled(
        pair, result, kind, {"repeat": np.arange(len(repeats))} if len(repeats) > 1 else {}
    )


def climatology(
    obs: Data,
    by: By = BY_MONTH,
    *,
    folds: Folds | None = None,
    member: Hashable = None,
    in_sample: bool = False,
) -> Data:
    """For each time the mean of its group, such as its calendar month, without the value itself.

    The mean is over the other years or, with `folds`, over the training part of the fold that
    tests that time. ``in_sample=True`` gives the plain mean, which flatters. With `member`, those
    values themselves are the members of an ensemble along that dim.
    """
    baseline = partial(_climatology, by=by, folds=folds, member=member, in_sample=in_sample)
    return _of_each(obs, baseline)
