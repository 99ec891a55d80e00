"""Matching by location what has no labels to match by: points, and grids with 2-D coordinates."""

from collections.abc import Container, Hashable, Mapping
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xassess.coords import calendars
from xassess.coords.calendars import from_ticks, to_ticks
from xassess.coords.matching import match_dates
from xassess.coords.places import (
    Horizontal,
    comparable_places,
    find_layout,
    find_places,
    healpix_grid,
)
from xassess.coords.tables import Rows
from xassess.errors import InputError, some
from xassess.fields import Array, SourceArray
from xassess.geo.sampling import coords_after_sampling, reader, steps_of_points
from xassess.geo.stencils import cell_spacing, in_space, nearest_places
from xassess.pairing import periods, resampling
from xassess.pairing.dates import require_comparable_days, require_known_months
from xassess.pairing.guards import checked
from xassess.pairing.options import Options
from xassess.pairing.resampling import Resampling
from xassess.pairing.side import Side

_INTERP = "Pass interp='nearest' or 'linear' to read the prediction at the observations."


class OtherGrid(InputError):
    """Values at other places. Without `advice`, interpolating is the fix."""

    def __init__(self, cause: str, advice: str | None = None) -> None:
        super().__init__(cause, advice)
        self.cause, self.advice = cause, advice

    def __str__(self) -> str:
        return f"{self.cause} {self.advice or _INTERP}"

    def with_advice(self, interpolation: str) -> InputError:
        """The error for a caller that interpolates in another way."""
        return InputError(f"{self.cause} {self.advice or interpolation}")


# As a share of the coordinates' size: float32 rounding, or on the Earth about 3 m.
_ROUNDING = 4 * float(np.finfo(np.float32).eps)


def _tolerance(places: Array) -> Array | float:
    rounding = _ROUNDING * np.nanmax(np.abs(places), initial=0)
    if places.ndim != 3:
        return rounding
    spacing = cell_spacing(places)
    return np.fmax(np.fmin(rounding, spacing / 4), spacing / 100)


def _coincide(geographic: bool, *coords: Array) -> bool:
    x, y, other_x, other_y = coords
    if np.array_equal(x, other_x, equal_nan=True) and np.array_equal(y, other_y, equal_nan=True):
        return True
    places, others = in_space(x, y, geographic), in_space(other_x, other_y, geographic)
    apart = np.linalg.norm(places - others, axis=-1)
    return not (apart > _tolerance(places)).any() and not np.isnan(apart).all()


def _require_coincide(geographic: bool, cause: str, advice: str | None, *coords: Array) -> None:
    if not _coincide(geographic, *coords):
        raise OtherGrid(cause, advice)


def _on_same_dims(source: Side, target: Side) -> tuple[Horizontal, Horizontal] | None:
    """Both sides' horizontal coordinates, if they are on the same dims and are not those dims."""
    if source.horizontal is None or target.horizontal is None:
        return None
    if any(set(h.x.dims) != set(h.y.dims) for h in (source.horizontal, target.horizontal)):
        return None
    candidates = [
        [side.horizontal, find_layout(side.frame, prefer_projected=True)]
        for side in (target, source)
    ]
    candidates = [[h for h in both if h and set(h.x.dims) == set(h.y.dims)] for both in candidates]
    found = comparable_places(*candidates)
    if found is None or set(found[0].dims) != set(found[1].dims):
        return None
    return found[1], found[0]


def unlabelled_places(source: Side, target: Side) -> tuple[Horizontal, Horizontal] | None:
    """Both sides' horizontal coordinates, if those are points or grids that stay where they are."""
    found = _on_same_dims(source, target)
    return found if found and all(len(h.dims) == 1 + h.is_grid for h in found) else None


def need_comparing(
    source: Side,
    target: Side,
    shared: Container[Hashable],
    rows: Mapping[Hashable, tuple[Rows, Rows]],
) -> bool:
    """Whether sides that were matched by labels must also be seen to lie at the same places.

    Ids vouch for points, whose coordinates may be those of a model's nearest cell.
    """
    found = _on_same_dims(source, target)
    if found is None or not all(dim in shared for dim in found[1].dims):
        return False
    if found[1].is_grid or found[1].is_moving_grid:
        return True
    if len(found[1].dims) != 1:
        return False
    ours, theirs = rows[found[1].dims[0]]
    is_track = not all(map(theirs.is_fixed, theirs.positions))
    return is_track and not (ours.ids and theirs.ids)


def _elsewhere(source: Side, target: Side, other: Horizontal) -> OtherGrid:
    advice = "Label the points with ids, or drop one side's coordinates if they are paired."
    return OtherGrid(
        f"{source.label} and {target.label} are at different places: their {other.x.name!r} and "
        f"{other.y.name!r} differ along {', '.join(map(repr, other.dims))}.",
        None if other.is_grid else advice,
    )


def _coordinates(layout: Horizontal, other: Horizontal) -> list[xr.Variable]:
    """x and y of both, in the terms of the second."""
    if layout.has_system_of(other) and (
        layout.units == other.units or not layout.units or not other.units
    ):
        ours = [layout.standard(c) for c in (layout.x, layout.y)]
    else:
        ours = [xr.Variable(layout.dims, values) for values in other.express(layout)]
    both = (*ours, other.standard(other.x), other.standard(other.y))
    return [variable.transpose(*other.dims) for variable in both]


def require_same_places(source: Side, target: Side) -> tuple[Any, ...]:
    """Check that sides of one shape lie at the same places; returns guards."""
    if (places := _on_same_dims(source, target)) is None:
        return ()
    coords, error = _coordinates(*places), _elsewhere(source, target, places[1])
    cause = error.cause
    if any(c.chunks is not None for c in coords):
        cause += " If they are only in another order, .load() those coordinates first."
    return checked(partial(_require_coincide, places[1].on_sphere, cause, error.advice), *coords)


def match_places(
    source: Side, target: Side, layout: Horizontal, other: Horizontal
) -> dict[Hashable, Array] | None:
    """For each of the target's positions on the dims of place, the source's or -1.

    None where both have one shape and only `require_same_places` is left to do.
    """
    coords = _coordinates(layout, other)
    is_one_shape = coords[0].shape == coords[2].shape
    is_lazy = any(c.chunks is not None for c in coords)
    if is_one_shape and (is_lazy or _coincide(other.on_sphere, *(c.values for c in coords))):
        return None
    places, wanted = (
        in_space(x.values, y.values, other.on_sphere) for x, y in (coords[:2], coords[2:])
    )
    flat = places.reshape(-1, places.shape[-1])
    distance, number = nearest_places(flat, wanted.reshape(-1, flat.shape[1]))
    found = (distance <= np.ravel(_tolerance(wanted))).reshape(wanted.shape[:-1])
    if not found.any():
        raise _elsewhere(source, target, other)
    if not other.is_grid:
        if len(np.unique(flat, axis=0)) < len(flat) or len(set(number[found])) < found.sum():
            raise InputError(
                f"Several points along {other.dims[0]!r} share a location, so {source.label} and "
                f"{target.label} cannot be matched by place. Label the points with ids."
            )
        return {other.dims[0]: np.where(found, number, -1)}
    rows, columns = (
        np.where(found, p.reshape(found.shape), -1) for p in np.divmod(number, places.shape[1])
    )
    by_row, by_column = rows.max(axis=1), columns.max(axis=0)
    # One grid cut from the other matches in whole, adjoining rows and columns.
    block = (by_row >= 0)[:, None] & (by_column >= 0) & np.isfinite(wanted).all(-1)
    is_cut = ((rows == by_row[:, None]) & (columns == by_column))[block].all()
    for line in (by_row, by_column):
        steps = np.abs(np.diff([np.flatnonzero(line >= 0), line[line >= 0]]))
        is_cut &= steps.size > 0 and (steps == 1).all(0).mean() >= 0.5 if len(line) > 1 else True
    if not is_cut:
        raise _elsewhere(source, target, other)
    return {other.dims[0]: by_row, other.dims[1]: by_column}


def require_no_grid_against_points(source: Side, target: Side) -> None:
    """Refuse a grid against points or another kind of grid, whatever their times."""
    layout = source.horizontal
    if layout is None or not layout.is_grid or set(layout.dims) & set(target.sizes):
        return
    other = target.horizontal or find_places(target.frame)
    if other is not None and not other.is_grid:
        raise OtherGrid(
            f"{source.label} is a grid on {layout.dims}, and {target.label} is at points, on "
            f"{other.dims}."
        )


def require_same_kind_of_place(source: Side, target: Side, settled: Container[Hashable]) -> None:
    """Refuse grids of another kind, CRS or level of HEALPix."""
    grids = healpix_grid(source.frame), healpix_grid(target.frame)
    if None not in grids and grids[0] != grids[1]:
        raise InputError(
            f"{source.label} is on a HEALPix grid of {grids[0]}, and {target.label} on one of "
            f"{grids[1]}, so a cell's number means another place. Bring both to one level and "
            "order first."
        )
    layout, other = source.horizontal, target.horizontal
    if (
        layout is None
        or other is None
        or not layout.is_grid
        or any(dim in settled for dim in layout.dims)
    ):
        return
    if not set(layout.dims) & set(target.sizes):
        raise OtherGrid(
            f"{source.label} is a grid on {layout.dims}, and {target.label} is another grid, on "
            f"{other.dims}."
        )
    # Cells with the same labels are at other places in another system.
    planes = [find_layout(side.frame, prefer_projected=True) or layout for side in (source, target)]
    for first, second in [(layout, other), planes]:
        if first.system and second.system and first.x.ndim == 1 and not first.has_system_of(second):
            raise InputError(
                f"{source.label} and {target.label} state different coordinate reference systems, "
                f"{first.system.required().name!r} and {second.system.required().name!r}. Pass "
                "interp='nearest' or 'linear' to read the prediction at the observations, or "
                "reproject one first with rioxarray's .rio.reproject_match(other)."
            )


def has_own_times(pred: Side, obs: Side) -> bool:
    """Whether each observed place has its own time, as on a track or in a long table."""
    if not pred.has_time or not obs.has_time or obs.horizontal is None or obs.horizontal.is_grid:
        return False
    return set(obs.frame.variables[obs.time].dims) <= set(obs.horizontal.dims)


def grid_over_periods(
    pred: Side, obs: Side, options: Options
) -> tuple[Side, tuple[Resampling, ...]]:
    """For a track, only the grid is brought to periods: each point meets the one that holds it."""
    resampling.require_known_stamps(pred, options)
    rule = resampling.asked_for(options, options.how or "mean")
    return periods.series_over_periods(pred, rule, pred.axis("time").starts), (rule,)


def _steps_of_rows(pred: Side, obs: Side, options: Options) -> xr.Variable:
    """For each observed row, the position of its time on the grid."""
    if pred.times.is_forecast:
        raise InputError(
            f"{obs.label} has its own time at each place, and {pred.label} is a forecast with "
            "several values for a time. Select one lead."
        )
    ours, theirs = pred.axis("interp"), obs.axis("interp")
    require_known_months(ours)
    step = None if options.time is None else calendars.Step.named(options.time, "time")
    require_comparable_days(ours, theirs, step)
    if options.time is None:
        return steps_of_points(ours, theirs, options.tolerance_ticks, ", or time= for its periods")
    origin = from_ticks(calendars.in_calendar(ours.dates, theirs.dates)[0], theirs.dates)
    edges = calendars.period_edges(theirs.middles, options.time, "time", origin)
    starts = edges[np.searchsorted(edges, to_ticks(theirs.middles), "right") - 1]
    return xr.Variable(
        theirs.stamps.dims, match_dates(ours.dates, from_ticks(starts, theirs.dates))
    )


def interpolated(pred: Side, obs: Side, options: Options) -> tuple[Side, tuple[Hashable, ...], str]:
    """The prediction at the places of the observations, the dims of those, and a note on it."""
    method = str(options.interp)
    steps = _steps_of_rows(pred, obs, options) if has_own_times(pred, obs) else None
    sampler = reader(pred.frame, obs.frame, method, steps, options.within)
    count = prod(sampler.shape)
    if steps is not None and (steps < 0).all():
        raise InputError(
            f"{pred.label} and {obs.label} have no time in common: "
            f"{some(pred.frame[pred.time].values)} against {some(obs.frame[obs.time].values.flat)}."
            " Check the selections."
        )
    if sampler.n_outside == count:
        x, y = sampler.points.values()
        raise InputError(
            f"No place of {obs.label} lies on the grid of {pred.label}; the first is at "
            f"{x.flat[0]:g}, {y.flat[0]:g}. Check that the two coordinates are not swapped, and "
            "in the grid's units."
        )
    values = sampler(pred.variable(), pred.period)
    frame = xr.Dataset(coords=coords_after_sampling(pred.frame, obs.frame, sampler))
    outside = f"{sampler.n_outside} of {count} places are off its grid"
    places = "prediction's cells" if pred.role == "obs" else "observations"
    reach = "" if options.within is None else f" with data, within {options.within}"
    note = f"{pred.role} read at the {places} ({method}{reach}); {outside}"
    blended_by = "interp" if method in ("linear", "mean") else pred.blended_by
    return (
        replace(pred, field=SourceArray.of(values), frame=frame, blended_by=blended_by),
        sampler.points.dims,
        note,
    )
