"""Recognising the same dim under two names."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from xassess.geo.axes import find_time, role_of
from xassess.geo.calendars import holds_dates
from xassess.pairing.side import Side


def _meanings(side: Side, dim: Hashable) -> list[str | None]:
    """What a dim could be matched by, the surest first."""
    labels = side.frame.variables.get(dim)
    role = role_of(dim, labels)
    if role is None and labels is not None and holds_dates(labels):
        role = "time"
    ids = [v for v in side.frame.variables.values() if v.dims == (dim,) and "cf_role" in v.attrs]
    return [str(dim).strip().casefold(), role, "station" if ids else None]


def _horizontal_names(source: Side, target: Side) -> dict[Hashable, Hashable]:
    """Dims that two sets of points, or two grids with 2-D coordinates, are laid out on."""
    own, other = source.horizontal, target.horizontal
    if own is None or other is None or (own.geographic, own.x.ndim, own.is_grid) != (
        other.geographic, other.x.ndim, other.is_grid,
    ):  # fmt: skip
        return {}
    dims = own.dims
    if own.x.ndim == 2:
        sizes, wanted = [source.sizes[d] for d in dims], [target.sizes[d] for d in other.dims]
        dims = dims[::-1] if sizes != wanted and sizes[::-1] == wanted else dims
    return dict(zip(dims, other.dims, strict=True))


def common_names(source: Side, target: Side) -> dict[Hashable, Hashable]:
    """The target's names for those dims of the source that it knows by another."""
    own = [dim for dim in source.sizes if dim not in target.sizes]
    other = [dim for dim in target.sizes if dim not in source.sizes]
    if not own or not other:
        return {}
    meanings = {dim: _meanings(source, dim) for dim in own}
    wanted = {dim: _meanings(target, dim) for dim in other}
    names: dict[Hashable, Hashable] = {}
    for level in range(3):
        for dim in own:
            meaning = meanings[dim][level]
            rivals = [d for d in own if d not in names and meanings[d][level] == meaning]
            alike = [d for d in other if d not in names.values() and wanted[d][level] == meaning]
            if meaning is not None and rivals == [dim] and len(alike) == 1:
                names[dim] = alike[0]
    for dim, name in _horizontal_names(source, target).items():
        if dim in own and dim not in names and name in other and name not in names.values():
            names[dim] = name
    return names


def with_time_as_dim(side: Side, other: Side) -> Side:
    """A table with one row per date, on those dates, if the other side has a dim of time."""
    name, wanted = find_time(side.frame), find_time(other.frame)
    if name is None or name in side.sizes or wanted not in other.sizes:
        return side
    dates = side.frame.variables[name]
    if dates.ndim != 1 or dates.dims[0] in other.sizes or len(np.unique(dates.values)) < dates.size:
        return side
    swap = {dates.dims[0]: name}
    return replace(side, field=side.field.rename(swap), frame=side.frame.swap_dims(swap))
