"""Which cells of a pair's grid are neighbours, and how far apart, for windows and spectra."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from xassess.coords.areas import Line, map_scale, neighbouring_cells
from xassess.coords.axes import role_of
from xassess.coords.units import length_in
from xassess.errors import InputError, examples
from xassess.geo.distance import EARTH_RADIUS
from xassess.geo.stencils import in_space
from xassess.pairing.pair import Pair
from xassess.statistics.base import GridAxis

_EASTWARD = ("x", "longitude")


def _axis(pair: Pair, dim: Hashable, n: int) -> GridAxis:
    labels = pair.frame.variables.get(dim)
    if labels is None or labels.dtype.kind not in "iuf" or n < 3:
        return GridAxis(dim, tuple(range(n)), (0,) * n)
    is_longitude = role_of(dim, labels) == "longitude"
    order, stretches = neighbouring_cells(labels.values, is_longitude)
    is_open = not is_longitude or np.ptp(labels.values) >= 360
    wraps = not is_open and not np.isnan(Line.of(labels.values, is_longitude=True).gaps).any()
    return GridAxis(dim, tuple(order.tolist()), tuple(stretches.tolist()), bool(wraps))


def _runs_east(pair: Pair, dim: Hashable) -> bool:
    return role_of(dim, pair.frame.variables.get(dim)) in _EASTWARD


def grid_axes(
    pair: Pair, sizes: Mapping[Hashable, int], dims: Sequence[Hashable] | None
) -> tuple[GridAxis, ...]:
    """Along these two dims, or along those of the grid. One that runs east comes last."""
    places = pair.obs.horizontal
    named = [dim for dim in sizes if role_of(dim) in (*_EASTWARD, "y", "latitude")]
    dims = dims or (places.dims if places is not None and places.is_grid else named)
    dims = [pair.aliases.get(dim, dim) for dim in dims]
    if len(set(dims)) != 2 or not set(dims) <= set(sizes):
        raise InputError(
            f"fss needs the two dims of a grid: name them with space=, from {examples(sizes, 8)}."
        )
    dims.sort(key=lambda dim: _runs_east(pair, dim))
    return tuple(_axis(pair, dim, sizes[dim]) for dim in dims)


def cells_in(pair: Pair, axes: Sequence[GridAxis], length: str) -> tuple[int, tuple[int, ...]]:
    """How many rows make up this length, and in each row how many columns."""
    places, dims = pair.obs.horizontal, tuple(axis.dim for axis in axes)
    if places is None or set(places.dims) != set(dims) or not (places.on_sphere or places.units):
        raise InputError(
            f"A window of {length} needs the grid's places: lon and lat, or x and y with their "
            "units or a CRS. Otherwise give it in cells."
        )
    x, y = (each if places.dims == dims else each.T for each in places.values())
    cells = in_space(x, y, places.on_sphere)[np.ix_(axes[0].order, axes[1].order)]
    wanted = length_in(length, "m" if places.on_sphere else places.units, "window")
    wanted = wanted / EARTH_RADIUS if places.on_sphere else wanted * map_scale(places, x, y)
    down, across = (np.linalg.norm(np.diff(cells, axis=axis), axis=-1) for axis in (0, 1))
    with np.errstate(all="ignore"):
        widths = np.nan_to_num(np.rint(wanted / np.nanmedian(across, axis=1)), nan=1)
    # Near a pole a window reaches all the way round.
    widths = np.clip(widths, 1, x.shape[1] + (not axes[1].wraps))
    return max(round(wanted / np.nanmedian(down)), 1), tuple(widths.astype(int).tolist())


def zonal_axis(pair: Pair, reduced: Sequence[Hashable]) -> GridAxis:
    dims = [dim for dim in reduced if _runs_east(pair, dim)]
    if len(dims) != 1:
        raise InputError(
            "spectrum runs along a dim of longitudes or x, which must be among those that are "
            f"reduced ({examples(reduced, 8)})."
        )
    axis = _axis(pair, dims[0], pair.sizes[dims[0]])
    labels = pair.frame.variables.get(axis.dim)
    steps = np.ones(1) if labels is None else np.diff(labels.values[list(axis.order)].astype(float))
    is_longitude = role_of(axis.dim, labels) == "longitude"
    steps = steps % 360 if is_longitude else steps
    is_closed_twice = is_longitude and steps.sum() > 360 - 1e-3
    if not len(steps) or np.ptp(steps) > 0.02 * steps.mean() or is_closed_twice:
        raise InputError(
            f"spectrum needs evenly spaced {axis.dim!r} without holes, and each meridian once. "
            "Select such a part, or interpolate."
        )
    return axis
