"""The simple predictions that a model must beat: persistence and climatology."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from xassess.chunks import whole_along
from xassess.engine.anomalies import BY_MONTH
from xassess.engine.groups import by_labels, each_of, joint_codes
from xassess.errors import InputError
from xassess.fields import Array
from xassess.folds import Folds
from xassess.geo import calendars
from xassess.geo.axes import find_time
from xassess.geo.inputs import as_labelled
from xassess.pairing.dates import match_dates
from xassess.pairing.labels import match_labels, require_distinct
from xassess.pairing.options import Options
from xassess.pairing.pair import Pair
from xassess.pairing.pairer import pair_sides
from xassess.pairing.side import Side
from xassess.pairing.variables import scored_names

Data = TypeVar("Data", xr.DataArray, xr.Dataset)


def _with_itself(obs: Any, purpose: str) -> tuple[Pair, xr.Variable]:
    """The observations as a pair, for its way of finding times and groups, and their times."""
    if not isinstance(obs := as_labelled(obs), xr.DataArray):
        raise InputError(f"{purpose} takes a DataArray, a Dataset or a Series.")
    side = Side.of(obs, "obs")
    pair = pair_sides(side, side, Options())
    if (times := pair.times_along(pair.observed_dims)) is None:
        raise InputError(
            f"{purpose} needs a dim of time, and {side.label} has {tuple(side.sizes)}."
        )
    return pair, times


def _of_each(ds: xr.Dataset, baseline: Callable[[xr.DataArray], xr.DataArray]) -> xr.Dataset:
    """The baseline of each variable that has a time, beside what describes them."""
    names = [name for name in scored_names(ds) if find_time(ds[name]) is not None]
    return ds.assign({name: baseline(ds[name]) for name in names})


def _labelled(pair: Pair, values: xr.Variable, kind: str, coords: Any) -> xr.DataArray:
    own = {name: c for name, c in pair.frame.variables.items() if set(c.dims) <= set(values.dims)}
    return xr.DataArray(
        values, own | coords, name=pair.obs.name, attrs={**pair.obs.attrs, "baseline": kind}
    )


def _earlier(times: Array, step: Any, units: Any) -> Array:
    """For each time the position of the one that much earlier, or -1."""
    is_count = isinstance(step, int | float | np.integer | np.floating) and not isinstance(
        step, np.timedelta64
    )
    if times.dtype.kind not in "MO":
        if not is_count:
            raise InputError(f"steps={step!r} needs dates; along numbers it counts steps.")
        gaps = np.diff(np.unique(times))
        return match_labels(times, times - step * (gaps.min() if len(gaps) else 1), None).positions
    unit = (
        calendars.Step.named(units or step, "steps")
        if units or not is_count
        else calendars.step_of(times)
    )
    count = step if is_count else 1
    if unit is None:
        return np.full(len(times), -1)
    if unit.months and (own := calendars.step_of(times)) and own.months:
        months = calendars.month_numbers(times)  # mid-month stamps are not a whole month apart
        return match_labels(months, months - int(count * unit.months), None).positions
    ticks = calendars.add_months(times, -int(count * unit.months)) - round(count * unit.ticks)
    return match_dates(times, calendars.from_ticks(ticks, times))


def persistence(obs: Data, steps: Any = 1) -> Data:
    """The value `steps` earlier by the clock, not by position: missing after an absent step.

    `steps` is a number of steps, a duration such as "24h", or a forecast's lead coordinate, which
    adds its dim. The result is labelled by the time that it predicts.
    """
    if isinstance(obs, xr.Dataset):
        return _of_each(obs, partial(persistence, steps=steps))
    pair, times = _with_itself(obs, "persistence")
    dim = times.dims[0]
    require_distinct(times.values, pair.obs.label, dim)
    leads: xr.DataArray = (
        steps
        if isinstance(steps, xr.DataArray)
        else xr.DataArray(steps, dims=("lead",) * np.ndim(steps))
    )
    if leads.ndim > 1 or (leads.dtype.kind in "iufm" and (leads.values.astype(float) < 0).any()):
        raise InputError("steps= is one number of steps from 0 on, or a lead coordinate of them.")
    if leads.ndim and leads.dims[0] in pair.sizes:
        raise InputError(
            f"These observations are on start dates and {leads.dims[0]!r} already, so they lack "
            "the values before each start. Pass them on plain time, or steps=1 for the previous "
            "start."
        )
    positions = np.stack(
        [_earlier(times.values, step, leads.attrs.get("units")) for step in leads.values.flat], -1
    )
    earlier = xr.Variable((dim, *leads.dims), positions.reshape(len(times), *leads.shape))
    values = pair.obs.gather(dim, earlier).variable()
    result = _labelled(pair, values, "persistence", dict.fromkeys(leads.dims, leads.variable))
    if leads.ndim and dim in result.coords:  # beside a lead, a time could be a start date too
        result = result.assign_coords({dim: result[dim].assign_attrs(standard_name="time")})
    return result


def _sources(
    pair: Pair, times: xr.Variable, groups: xr.Variable, folds: Folds | None, in_sample: bool
) -> list[tuple[Any, Any, Array]]:
    """For each repeat: which steps make up each bin, which bins each mean, and each step's mean."""
    from scipy.sparse import csr_array, identity, kron, vstack

    def spread(numbers: Array) -> Array:
        return xr.Variable(times.dims, numbers).set_dims(groups.sizes).values.ravel()

    def marks(rows: Array, n_rows: int) -> Any:
        steps = np.flatnonzero(rows >= 0)
        return csr_array((np.ones(len(steps)), (rows[steps], steps)), (n_rows, len(rows)))

    group, n = groups.values.ravel(), int(groups.max()) + 1
    if folds is None:
        dated = calendars.holds_dates(times)
        years = calendars.month_numbers(times.values) // 12 if dated else times.values
        distinct, year = np.unique(years * (not in_sample), return_inverse=True)
        bins = np.where(group >= 0, spread(year) * n + group, -1)
        others = csr_array(np.ones((1, 1)) if in_sample else 1 - np.eye(len(distinct)))
        return [(marks(bins, len(distinct) * n), csr_array(kron(others, identity(n))), bins)]

    if not set(folds.labels.dims) - {"repeat"} <= set(times.dims):
        raise InputError(
            "A climatology needs folds in time: in space, a tested cell has no training values."
        )
    steps = pair.placeholder().isel({d: 0 for d in pair.sizes if d not in times.dims}, drop=True)
    splits = [
        (a.values.astype(int), b.values.astype(int))
        for a, b in folds.apply(steps.copy(data=np.arange(len(times))))
    ]
    sources = []
    for first in range(0, len(splits), folds.n_folds):
        tested, rows = np.full(len(times), -1), []
        for fold, (train, test) in enumerate(splits[first : first + folds.n_folds]):
            tested[test] = fold
            rows.append(
                marks(np.where(spread(np.isin(np.arange(len(times)), train)), group, -1), n)
            )
        means = np.where((group >= 0) & (spread(tested) >= 0), spread(tested) * n + group, -1)
        sources.append((csr_array(vstack(rows)), csr_array(identity(folds.n_folds * n)), means))
    return sources


def _means(bins: Any, of_bins: Any, own: Array, values: Array) -> Array:
    series = values.reshape(-1, len(own)).T
    valid = ~np.isnan(series)
    with np.errstate(invalid="ignore"):
        means = of_bins @ (bins @ np.where(valid, series, 0)) / (of_bins @ (bins @ valid))
    # A last row serves the steps without a mean, which are numbered -1.
    return np.pad(means, [(0, 1), (0, 0)], constant_values=np.nan)[own].T.reshape(values.shape)


def _members(
    pair: Pair, groups: xr.Variable, member: Hashable, bins: Any, of_bins: Any, own: Array
) -> xr.Variable:
    pools = (of_bins @ bins).sorted_indices()
    sizes = np.diff(pools.indptr)
    place = np.arange(max(sizes.max(), 1))
    used = (own[:, None] >= 0) & (place < sizes[own][:, None])
    positions = np.where(
        used, np.append(pools.indices, 0)[np.where(used, pools.indptr[own][:, None] + place, 0)], -1
    )
    side = pair.obs.flattened(groups.dims)
    return side.gather(
        groups.dims[0], xr.Variable((*groups.dims, member), positions.reshape(*groups.shape, -1))
    ).variable()


def climatology(
    obs: Data,
    by: Any = BY_MONTH,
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
    if isinstance(obs, xr.Dataset):
        return _of_each(
            obs, partial(climatology, by=by, folds=folds, member=member, in_sample=in_sample)
        )
    pair, times = _with_itself(obs, "climatology")
    if in_sample and folds is not None:
        raise InputError("Give folds= or in_sample=True, not both.")
    if pair.obs.holds_classes:
        raise InputError(f"{pair.obs.label} holds classes, which have no mean.")
    by = None if isinstance(by, str) and by == BY_MONTH and not calendars.holds_dates(times) else by
    groups = xr.Variable(times.dims, np.zeros(times.shape, int)) + joint_codes(
        [by_labels(pair, item) for item in each_of(by)]
    )
    values, dims, repeats = pair.obs.variable(), list(groups.dims), []
    if values.chunks is not None and member is None:
        values = values.copy(data=whole_along(values.data, values.get_axis_num(dims)))
    for source in _sources(pair, times, groups, folds, in_sample):
        if member is None:
            options: dict[str, Any] = {"dask": "parallelized", "output_dtypes": [float]}
            means = xr.apply_ufunc(
                partial(_means, *source),
                values,
                input_core_dims=[dims],
                output_core_dims=[dims],
                **options,
            )
            repeats.append(means.transpose(*values.dims))
        else:
            repeats.append(_members(pair, groups, member, *source).transpose(member, *values.dims))
    if member is not None:
        most = max(own.sizes[member] for own in repeats)
        repeats = [
            own.pad({member: (0, most - own.sizes[member])}) if len(repeats) > 1 else own
            for own in repeats
        ]
    result = repeats[0] if len(repeats) == 1 else xr.Variable.concat(repeats, "repeat")
    kind = f"{'in-sample' if in_sample else 'leave-out'} climatology"
    return _labelled(
        pair, result, kind, {"repeat": np.arange(len(repeats))} if len(repeats) > 1 else {}
    )
