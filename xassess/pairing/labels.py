"""Finding the same labels on two axes, however each is typed."""

import unicodedata
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xassess.errors import InputError
from xassess.fields import Array
from xassess.pairing.report import some

_EPSILON = float(np.finfo(np.float32).eps)
# Labels this share of a step apart are the same, rounded differently.
_ROUNDING = 2e-3
# A label closer than this share of a step to one of the other side belongs to another grid.
_BETWEEN = 0.75


class Match(NamedTuple):
    """For each label of the target its position in the source, or -1."""

    positions: Array
    #: Whether some labels fall between the other side's, as they do on another grid.
    interleaved: bool = False


def require_distinct(labels: Any, owner: str, dim: Hashable) -> None:
    index = labels if isinstance(labels, pd.Index) else pd.Index(labels)
    if index.has_duplicates and pd.isna(index[index.duplicated()]).all():
        raise InputError(
            f"{owner} has missing labels along {dim!r}: leave them out with .isel and .notnull()."
        )
    if index.has_duplicates:
        raise InputError(
            f"{owner} has duplicate labels along {dim!r}: {some(index[index.duplicated()])}. Keep "
            f"one of each with .drop_duplicates({dim!r}), or average them with "
            f".groupby({dim!r}).mean(). In a long table, make the station and the date its index "
            "first."
        )


def _nearest(source: Array, target: Array, circle: float | None) -> tuple[Array, Array, Array]:
    """For each target the nearest source, the distance to it, and the source's step there."""
    order = np.argsort(source, kind="stable")
    line = source[order]
    if circle:
        line, order = (
            np.r_[line[-1] - circle, line, line[0] + circle],
            np.r_[order[-1], order, order[0]],
        )
    gaps = np.diff(line).astype(np.float64)
    gaps[gaps == 0] = np.nan
    steps = np.fmin(np.r_[np.nan, gaps], np.r_[gaps, np.nan])
    if len(source) == 1:
        steps[:] = np.nan
    elif circle:
        steps[[0, -1]] = steps[[-2, 1]]
    after = np.minimum(np.searchsorted(line, target), len(line) - 1)
    before = np.maximum(after - 1, 0)
    near = np.where(np.abs(line[before] - target) <= np.abs(line[after] - target), before, after)
    return order[near], np.abs(line[near] - target), steps[near]


def match_numbers(
    source: Array, target: Array, circle: float | None = None, *, exact: bool = False
) -> Match:
    """Match numbers up to their rounding; with `circle`, numbers that far apart are the same."""
    has_float32 = any(x.dtype.kind == "f" and x.itemsize < 8 for x in (source, target))
    if source.dtype.kind == "f" or target.dtype.kind == "f":
        source, target = source.astype(np.float64), target.astype(np.float64)
    else:
        source, target = source.astype(np.int64), target.astype(np.int64)
    rounding = 0.0
    if source.dtype.kind == "f" and not exact:
        rounding = 2 * _EPSILON * max(np.nanmax(np.abs(source)), np.nanmax(np.abs(target)))
    if circle:
        source, target = source % circle, target % circle
    positions, distance, step = _nearest(source, target, circle)
    back, back_distance, back_step = _nearest(target, source, circle)
    finer = np.fmin(step, back_step[positions])
    tolerance = np.fmax(
        np.fmin(rounding, (0.25 if has_float32 else 0.05) * finer), _ROUNDING * finer
    )
    found = distance <= (0 if exact else tolerance)
    unused = np.ones(len(source), bool)
    unused[positions[found]] = False
    # A repeated column, 0 and 360, is no sign of another grid.
    between = (distance < _BETWEEN * step)[~found].any() or (
        (back_distance < _BETWEEN * back_step) & (back_distance > tolerance[back])
    )[unused].any()
    return Match(np.where(found, positions, -1), bool(between))


def _as_text(labels: Array) -> pd.Index:
    text = (x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in labels)
    return pd.Index(
        [unicodedata.normalize("NFC", x).strip(" \t\r\n\0\xa0\ufeff") for x in text], dtype=object
    )


def match_names(source: Array, target: Array) -> Match:
    """Match text, bytes, and numbers written as text. Letter case counts only where it must."""
    keys = [_as_text(source), _as_text(target)]
    if source.dtype.kind in "iuf" or target.dtype.kind in "iuf":
        numbers = [pd.Index(pd.to_numeric(own, errors="coerce")) for own in keys]
        keys = [
            own.where(number.isna(), number.astype(object))
            for own, number in zip(keys, numbers, strict=True)
        ]
    else:
        folded = [own.str.casefold() for own in keys]
        keys = folded if all(own.is_unique for own in folded) else keys
    if not all(own.is_unique for own in keys):  # such as "7" and "007": only the spelling tells
        keys = [pd.Index([str(x) for x in own], dtype=object) for own in (source, target)]
    return Match(keys[0].get_indexer(keys[1]))


def match_labels(source: Array, target: Array, role: str | None) -> Match:
    """Match labels of any kind but dates."""
    if source.dtype.kind == "m" and target.dtype.kind == "m":
        source, target = (x.astype("timedelta64[us]").view(np.int64) for x in (source, target))
        return Match(match_numbers(source, target).positions)
    if source.dtype.kind not in "iuf" or target.dtype.kind not in "iuf":
        return match_names(source, target)
    is_place = role in ("longitude", "latitude", "x", "y")
    are_whole = not is_place and all((x % 1 == 0).all() for x in (source, target))
    match = match_numbers(source, target, 360 if role == "longitude" else None, exact=are_whole)
    return match if is_place or role == "time" else Match(match.positions)
