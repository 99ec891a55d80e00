"""Which dims and single labels of two sides are the same, and the coordinates of their pair."""

from collections.abc import Hashable, Iterator

import xarray as xr

from xassess.coords.axes import bounds_name, cell_measure_names, labels_its_source, role_of
from xassess.coords.calendars import holds_dates
from xassess.coords.levels import level_kind, single_levels
from xassess.coords.matching import Coordinate, match_coordinates
from xassess.coords.tables import Rows, is_id_name
from xassess.coords.times import as_valid_time
from xassess.errors import InputError, some
from xassess.pairing.pair import MODEL
from xassess.pairing.side import Side


def _meanings(side: Side, dim: Hashable) -> list[str | None]:
    """What a dim could be matched by, the surest first."""
    labels, times, rows = side.frame.variables.get(dim), side.times, Rows(side.frame, dim)
    role: str | None = role_of(dim, labels)
    if times.is_forecast or times.lead is not None:
        role = "lead" if dim == times.lead_dim else "init" if dim == times.start_dim else role
    if role is None and ((labels is not None and holds_dates(labels)) or "time" in rows.times):
        role = "time" if not rows.ids and not rows.positions else None
    kinds = [level_kind(dim, labels), *(level_kind(n, rows.columns[n]) for n in rows.levels)]
    level = next(filter(None, kinds), None) if not rows.positions else None
    # Without CF attributes, a height and a depth may run either way.
    if level != "pressure" and not any(
        rows.frame[n].attrs for n in [*rows.levels, *[dim] * (labels is not None)]
    ):
        level = None
    is_station = is_id_name(dim) or bool(set(rows.ids) - {dim})
    return [
        str(dim).strip().casefold(),
        role,
        level and "level",
        "rows" if rows.times and role != "init" else None,
        "station" if is_station and not rows.times else None,
    ]


def _horizontal_names(source: Side, target: Side) -> dict[Hashable, Hashable]:
    """Dims that two sets of points, or two grids with 2-D coordinates, are laid out on."""
    ours, theirs = source.horizontal, target.horizontal
    if ours is None or theirs is None or len(ours.dims) != len(theirs.dims):
        return {}
    if (ours.x.ndim, ours.is_grid) != (theirs.x.ndim, theirs.is_grid):
        return {}
    if ours.is_grid and ours.geographic != theirs.geographic:
        return {}
    dims = ours.dims
    if ours.x.ndim == 2:
        sizes, wanted = [source.sizes[d] for d in dims], [target.sizes[d] for d in theirs.dims]
        dims = dims[::-1] if sizes != wanted and sizes[::-1] == wanted else dims
    return dict(zip(dims, theirs.dims, strict=True))


def common_names(source: Side, target: Side) -> dict[Hashable, Hashable]:
    """The target's names for those dims of the source that it knows by another."""
    ours = [dim for dim in source.sizes if dim not in target.sizes]
    theirs = [dim for dim in target.sizes if dim not in source.sizes]
    if not ours or not theirs:
        return {}
    meanings = {dim: _meanings(source, dim) for dim in ours}
    wanted = {dim: _meanings(target, dim) for dim in theirs}
    names: dict[Hashable, Hashable] = {}
    for level in range(len(meanings[ours[0]])):
        for dim in ours:
            meaning = meanings[dim][level]
            rivals = [d for d in ours if d not in names and meanings[d][level] == meaning]
            alike = [d for d in theirs if d not in names.values() and wanted[d][level] == meaning]
            if meaning is not None and rivals == [dim] and len(alike) == 1:
                names[dim] = alike[0]
    for dim, name in _horizontal_names(source, target).items():
        if dim in ours and dim not in names and name in theirs and name not in names.values():
            names[dim] = name
    return names


def _single_label_along(side: Side, other: Side, dim: Hashable) -> Hashable:
    """A scalar coordinate of the side that says at which label of the other's dim it lies."""
    if labels_its_source(dim) or dim == other.times.lead_dim:
        return None
    if dim in side.frame.variables:
        return dim
    if dim == other.time and side.time is not None and not side.has_time:
        return side.times.valid
    is_pressure = level_kind(dim, other.frame.variables.get(dim)) == "pressure"
    return single_levels(side.frame).get("pressure") if is_pressure else None


def _without_lone_band(side: Side, other: Side) -> Side:
    """rioxarray gives even a single band a dim."""
    return (
        side.select("band", 0)
        if side.sizes.get("band") == 1 and "band" not in other.sizes
        else side
    )


def with_nested_dims(pred: Side, obs: Side) -> tuple[Side, Side]:
    """The sides, if the dims of one are among those of the other."""

    def only_in(side: Side, other: Side) -> list[Hashable]:
        return [
            dim for dim in side.sizes if dim not in other.sizes and (dim != MODEL or side is obs)
        ]

    if only_in(pred, obs) and only_in(obs, pred):
        pred, obs = _without_lone_band(pred, obs), _without_lone_band(obs, pred)
    ours, theirs = only_in(pred, obs), only_in(obs, pred)
    if ours and theirs:
        raise InputError(
            f"Each side has a dim that the other lacks: {pred.label} has {some(ours)} and "
            f"{obs.label} has {some(theirs)}. If two are the same, rename one, as in "
            f".rename({{{ours[0]!r}: {theirs[0]!r}}}); for a forecast name its axes with init= "
            "and lead=."
        )
    for side, other, dims in ((obs, pred, ours), (pred, obs, theirs)):
        for dim in dims:
            if (name := _single_label_along(side, other, dim)) is not None:
                raise InputError(
                    f"{side.label} holds the single {name!r} {some(side.frame[name].values.flat)}, "
                    f"and {other.label} has {other.sizes[dim]} along it. To score that one alone "
                    f"use .expand_dims({name!r}); to score it against all use .drop_vars({name!r})."
                )
    return pred, obs


def _scalars(side: Side) -> dict[Hashable, xr.Variable]:
    return {n: v for n, v in side.frame.variables.items() if not v.ndim and v.chunks is None}


def _stated(side: Side, name: Hashable) -> str:
    variable = side.frame.variables[name]
    return f"{some(variable.values.flat)} {variable.attrs.get('units', '')}".strip()


def single_label_notes(pred: Side, obs: Side) -> Iterator[str]:
    """Where the sides lie at other heights, dates or the like. Other pressure levels are refused."""
    ours, theirs = _scalars(pred), _scalars(obs)
    if not ours or not theirs:
        return
    levels = single_levels(pred.frame), single_levels(obs.frame)
    for kind in levels[0].keys() & levels[1].keys() - {"other"}:
        names = levels[0][kind], levels[1][kind]
        first, second = (
            Coordinate(name, side.frame.variables[name].compute().set_dims([name]))
            for side, name in zip((pred, obs), names, strict=True)
        )
        ours.pop(names[0], None)
        if match_coordinates(first, second).positions[0] == 0:
            continue
        at = f"pred is at {names[0]} {_stated(pred, names[0])}, and obs at {_stated(obs, names[1])}"
        if kind == "pressure":
            raise InputError(
                f"{at}. Select the same level of both; to compare these, use "
                f".drop_vars({names[0]!r}) on the prediction."
            )
        yield at
    for name in ours.keys() & theirs.keys():
        if not ours[name].equals(theirs[name]):
            yield f"pred is at {name} {_stated(pred, name)}, and obs at {_stated(obs, name)}"


def joint_frame(pred: Side, obs: Side) -> xr.Dataset:
    """The observations' coordinates, and those that only the prediction has."""
    frame, theirs = obs.frame, pred.frame
    if theirs.attrs.keys() - frame.attrs.keys() or theirs.attrs.get(
        "cell_measures"
    ) != frame.attrs.get("cell_measures"):
        attrs = theirs.attrs | frame.attrs
        if not cell_measure_names(frame) and cell_measure_names(theirs):
            attrs["cell_measures"] = theirs.attrs["cell_measures"]
        if (
            obs.horizontal is not None
            and pred.horizontal is not None
            and not obs.horizontal.has_system_of(pred.horizontal)
        ):
            attrs = dict(frame.attrs)
        frame = frame.copy()
        frame.attrs = attrs
    if theirs.variables.keys() <= frame.variables.keys() and pred.sizes.keys() <= obs.sizes.keys():
        return frame
    frame = frame.drop_vars([dim for dim in pred.sizes if dim not in obs.sizes], errors="ignore")
    if (
        pred.times.lead_dim is not None
        and pred.times.lead_dim not in obs.sizes
        and obs.time in obs.sizes
    ):
        # Beside the prediction's lead, the observations' time must not look like a start.
        frame = obs.without({obs.times.start, obs.times.lead} - {obs.time}).frame.drop_vars(
            [dim for dim in pred.sizes if dim not in obs.sizes], errors="ignore"
        )
        frame = as_valid_time(frame, obs.time)
    roles = {role_of(name, v) for name, v in frame.variables.items() if v.ndim} - {None}
    if obs.horizontal is not None:
        roles |= {"x", "y", "longitude", "latitude"} - (
            {"longitude", "latitude"}
            if obs.horizontal.is_grid and not obs.horizontal.geographic
            else set()
        )
    bounds = {
        bounds_name(v)
        for name, v in theirs.variables.items()
        if name not in frame or bounds_name(frame.variables[name]) == bounds_name(v)
    }
    known = [
        name
        for name, variable in theirs.variables.items()
        if name in frame.variables
        or (name in obs.sizes and variable.dims != (name,))
        or (name not in bounds and not set(variable.dims) <= set(pred.sizes))
        or (role_of(name, variable) in roles and set(variable.dims) <= set(obs.sizes))
        or (name in (pred.times.start, pred.times.lead) and name not in pred.sizes and obs.has_time)
    ]
    return frame.assign_coords(theirs.drop_vars(known, errors="ignore").coords)
