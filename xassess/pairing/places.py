"""Matching by location what has no labels to match by: points, and grids with 2-D coordinates."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xassess.errors import InputError
from xassess.fields import Array, Stored
from xassess.geo.axes import Horizontal
from xassess.geo.crs import require_same_crs
from xassess.geo.sampling import Sampler, coords_after_sampling, find_places
from xassess.geo.stencils import cell_spacing, in_space, nearest_places
from xassess.pairing.guards import checked
from xassess.pairing.side import Side

INTERP = "Pass interp='nearest' or 'linear' to read the prediction at the observations."
# As a share of the coordinates' size: float32 rounding, or on the Earth about 3 m.
_ROUNDING = 4 * float(np.finfo(np.float32).eps)


def _tolerance(places: Array) -> Any:
    rounding = _ROUNDING * np.nanmax(np.abs(places), initial=0)
    if places.ndim == 2:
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


def _require_coincide(geographic: bool, message: str, *coords: Array) -> None:
    if not _coincide(geographic, *coords):
        raise InputError(message)


def unlabelled_places(source: Side, target: Side) -> tuple[Horizontal, Horizontal] | None:
    """Both sides' horizontal coordinates, if they are on the same dims and are not those dims."""
    own, other = source.horizontal, target.horizontal
    if own is None or other is None or set(own.dims) != set(other.dims):
        return None
    if own.geographic != other.geographic or any(
        h.x.ndim != 1 + h.is_grid or len(h.dims) != h.x.ndim for h in (own, other)
    ):
        return None
    return own, other


def _elsewhere(source: Side, target: Side, other: Horizontal) -> str:
    fix = (
        INTERP
        if other.is_grid
        else "Label the points with ids, or drop one side's coordinates if they are paired."
    )
    return (
        f"{source.label} and {target.label} are at different places: their {other.x.name!r} and "
        f"{other.y.name!r} differ along {', '.join(map(repr, other.dims))}. {fix}"
    )


def _coordinates(own: Horizontal, other: Horizontal) -> list[xr.Variable]:
    return [c.variable.transpose(*other.dims) for c in (own.x, own.y, other.x, other.y)]


def require_same_places(source: Side, target: Side) -> tuple[Any, ...]:
    """Check that sides of one shape lie at the same places; returns guards."""
    if (places := unlabelled_places(source, target)) is None:
        return ()
    coords = _coordinates(*places)
    message = _elsewhere(source, target, places[1])
    if any(c.chunks is not None for c in coords):
        message += " If they are only in another order, .load() those coordinates first."
    return checked(partial(_require_coincide, places[1].geographic, message), *coords)


def match_places(
    source: Side, target: Side, own: Horizontal, other: Horizontal
) -> dict[Hashable, Array] | None:
    """For each of the target's positions on the dims of place, the source's or -1.

    None where both have one shape and only `require_same_places` is left to do.
    """
    coords = _coordinates(own, other)
    if coords[0].shape == coords[2].shape and (
        any(c.chunks is not None for c in coords)
        or _coincide(other.geographic, *(c.values for c in coords))
    ):
        return None
    places, wanted = (
        in_space(x.values, y.values, other.geographic) for x, y in (coords[:2], coords[2:])
    )
    flat = places.reshape(-1, places.shape[-1])
    distance, number = nearest_places(flat, wanted.reshape(-1, flat.shape[1]))
    found = (distance <= np.ravel(_tolerance(wanted))).reshape(wanted.shape[:-1])
    if not found.any():
        raise InputError(_elsewhere(source, target, other))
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
        raise InputError(_elsewhere(source, target, other))
    return {other.dims[0]: by_row, other.dims[1]: by_column}


def require_same_kind_of_place(source: Side, target: Side) -> None:
    """Refuse a grid against points or another kind of grid, and another CRS."""
    own, other = source.horizontal, target.horizontal
    if own is not None and own.is_grid and not set(own.dims) & set(target.sizes):
        other = other or find_places(target.frame)
        if other is not None:
            raise InputError(
                f"{source.label} is a grid on {own.dims}, and {target.label} is "
                f"{'another grid' if other.is_grid else 'at points'}, on {other.dims}. {INTERP}"
            )
    if own is not None and other is not None:
        names = f"{source.label} and {target.label}"
        require_same_crs(source.frame, target.frame, names, own.geographic and other.geographic)


def interpolated(pred: Side, obs: Side, method: str) -> tuple[Side, str]:
    """The prediction at the places of the observations, and a note on it."""
    sampler = Sampler(pred.frame, obs.frame, method)
    count = len(sampler.stencil.rows)
    if sampler.n_outside == count:
        x, y = sampler.points.values()
        raise InputError(
            f"No place of {obs.label} lies on the grid of {pred.label}; the first is at "
            f"{x.flat[0]:g}, {y.flat[0]:g}. Check that the two coordinates are not swapped, and "
            "in the grid's units."
        )
    values = sampler(pred.variable())
    frame = xr.Dataset(coords=coords_after_sampling(pred.frame, obs.frame, sampler))
    outside = f"{sampler.n_outside} of {count} places are off its grid"
    note = f"pred read at the observations ({method}); {outside}"
    return replace(pred, field=Stored.of(values), frame=frame), note
