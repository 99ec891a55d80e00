"""Which dates and places sums cover, so that none is added twice.

Labels are kept as whole numbers that depend neither on their dtype nor on any library's hashing,
since stored sums are compared with those of later years.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.axes import role_of
from xassess.coords.calendars import holds_dates, to_ticks
from xassess.coords.tables import has_row_numbers
from xassess.fields import Array
from xassess.pairing.pair import Pair

#: For each axis, the sorted keys of its labels. It covers every combination of those.
Box: TypeAlias = Mapping[str, Array]

TIME = "time"
_ODD_MULTIPLIER = 6364136223846793005


def _key_of_text(label: object) -> int:
    digest = blake2b(str(label).strip().encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def _keys(name: Hashable, labels: xr.Variable) -> Array:
    values = labels.values
    if holds_dates(labels):
        return to_ticks(values)
    if values.dtype.kind == "m":
        return values.astype("timedelta64[us]").astype(np.int64)
    if values.dtype.kind not in "biuf":
        numbers, distinct = pd.factorize(values.ravel(), use_na_sentinel=False)
        return np.array(list(map(_key_of_text, distinct)))[numbers].reshape(values.shape)
    values = values % 360 if role_of(name, labels) == "longitude" else values
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    # Fractions count in float32, to which files often round them.
    of_fractions = values.astype(np.float32).view(np.int32).astype(np.int64) << 31
    is_whole = np.isfinite(values) & (np.floor(values) == values)
    return np.where(is_whole, np.where(is_whole, values, 0).astype(np.int64), of_fractions)


def _joint_keys(columns: Mapping[Hashable, xr.Variable]) -> Array:
    """One key for each combination of labels that occurs along the same dims."""
    first, *rest = (
        _keys(name, columns[name]).ravel() for name in sorted(columns, key=lambda n: str(n).lower())
    )
    for keys in rest:
        first = first * _ODD_MULTIPLIER + keys
    return np.unique(first)


def box_of(pair: Pair, dims: Iterable[Hashable]) -> Box | None:
    """None for data without dates, in which the same places come again and again."""
    times, variables = pair.times, pair.frame.variables
    time = times.start if times.is_forecast and times.start else pair.obs.time
    if time is None or not (holds_dates(variables[time]) or variables[time].dims == (time,)):
        return None
    box, dated = {}, variables[time].dims
    for dim in dims:
        columns = {name: v for name, v in variables.items() if v.dims == (dim,)}
        index = columns.pop(dim, None)
        is_labelled = index is not None and not (columns and has_row_numbers(pair.frame, dim))
        if dim == time:
            columns = {dim: variables[time]}
        elif index is not None and is_labelled and (dim not in dated or not columns):
            columns = {dim: index}
        if columns:
            box[TIME if dim in dated else str(dim)] = _joint_keys(columns)
    if not dated or len(dated) > 1:
        box[TIME] = _joint_keys({time: variables[time]})
    if any(variable.ndim > 1 for variable in variables.values()):
        places = pair.obs.horizontal
        if places is not None and places.x.ndim > 1:
            box["place"] = _joint_keys({c.name: c.variable for c in (places.x, places.y)})
    return box


def overlap(first: Sequence[Box], second: Sequence[Box]) -> bool:
    """An axis that has no labels on either side counts as the same on both."""
    return any(
        all(np.isin(ours[axis], theirs[axis]).any() for axis in ours.keys() & theirs.keys())
        for ours in first
        for theirs in second
    )


def joined(first: Sequence[Box], second: Sequence[Box]) -> tuple[Box, ...]:
    """Boxes that differ along one axis become one, so that years of days stay a single box."""
    boxes = list(first)
    for new in second:
        for i, box in enumerate(boxes):
            others = [axis for axis in box if not np.array_equal(box[axis], new.get(axis, ()))]
            if box.keys() == new.keys() and len(others) <= 1:
                boxes[i] = {**box, **{axis: np.union1d(box[axis], new[axis]) for axis in others}}
                break
        else:
            boxes.append(new)
    return tuple(boxes)
