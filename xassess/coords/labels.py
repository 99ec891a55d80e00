"""Ids, group labels and numbered axes: one spelling for each, and finding the same on two."""

import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xassess.coords.calendars import duration_ticks
from xassess.errors import InputError, some
from xassess.fields import Array

_PADDING = " \t\r\n\0\xa0\ufeff"
_EPSILON = float(np.finfo(np.float32).eps)
# Labels this share of a step apart are the same, rounded differently.
_ROUNDING = 2e-3
# A label closer than this share of a step to one of the other side belongs to another grid.
_BETWEEN = 0.75
_SPARSEST = 4


class Match(NamedTuple):
    """For each label of the target its position in the source, or -1."""

    positions: Array
    #: Whether some labels fall between the other side's, as they do on another grid.
    interleaved: bool = False


def as_label(value: Any) -> Any:
    """One spelling for each label: text without padding, and whole numbers as integers."""
    if isinstance(value, bytes | str):
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        return unicodedata.normalize("NFC", text).strip(_PADDING)
    if isinstance(value, float | np.floating | np.integer) and float(value).is_integer():
        return int(value)
    return value


def flag_meanings(labels: Iterable[Any]) -> str:
    """As CF lists them, with underscores for the blanks within a label."""
    return " ".join("_".join(str(label).split()) for label in labels)


def in_native_order(values: Array) -> Array:
    """pandas cannot hash the big-endian numbers of netCDF 3 and FITS."""
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def require_one_spelling(labels: Iterable[Any], owner: str) -> None:
    """Refuse distinct labels that differ only in case: they may be one thing or two."""
    first: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str) and first.setdefault(label.casefold(), label) != label:
            raise InputError(
                f"{owner} holds {first[label.casefold()]!r} and {label!r}, which differ only in "
                "case. If they are the same, use .str.lower(); if not, make the column "
                "categorical with .astype('category'), or list classes in labels=."
            )


def factorize(values: Array | pd.Categorical, owner: str | None = None) -> tuple[Array, Any]:
    """Each value's position among the sorted distinct labels, or -1 for a gap, and those labels.

    Text loses its padding, and empty text is a gap. With an `owner` to call them by, labels that
    differ only in case are refused, unless they are categories.
    """
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    codes, found = pd.factorize(values if is_categorical else in_native_order(values))
    if is_categorical:
        order = np.argsort(found.codes)
        codes, found = np.append(np.argsort(order), -1)[codes], found[order]
        if found.categories.inferred_type != "string":
            return codes, found
    if found.dtype.kind in "OSUT":
        cleaned = [(as_label(x) or None) if isinstance(x, bytes | str) else x for x in found]
        found = pd.Series(cleaned, dtype=object).to_numpy()
    # Sorting only the distinct labels takes a quarter of the time.
    ranks, labels = pd.factorize(found, sort=not is_categorical)
    if owner is not None and not is_categorical and labels.dtype == object:
        require_one_spelling(labels, owner)
    return np.append(ranks, -1).take(codes, out=codes, mode="wrap"), labels


def without_padding(text: Array) -> Array:
    """Labels as Python's strings, with NaN for gaps."""
    codes, labels = factorize(text.ravel())
    return np.append(np.asarray(labels, object), np.nan)[codes].reshape(text.shape)


def combined_codes(columns: Iterable[Array]) -> Array:
    """One number for each combination of codes, or -1 where any of them is."""
    joint, *others = columns
    for codes in others:
        known = (joint >= 0) & (codes >= 0)
        joint = joint * (codes.max() + 1) + codes
        # Hashing is slow, and needed only where the numbers would be too many to count by.
        if joint.max() > _SPARSEST * len(joint):
            joint = pd.factorize(joint)[0]
        joint = joint if known.all() else np.where(known, joint, -1)
    return joint


def require_distinct(labels: Array | pd.Index, owner: str, dim: Hashable) -> None:
    index = labels if isinstance(labels, pd.Index) else pd.Index(in_native_order(labels))
    if index.has_duplicates and pd.isna(index[index.duplicated()]).all():
        raise InputError(
            f"{owner} has missing labels along {dim!r}: leave them out with .isel and .notnull(), "
            "or in pandas with data[data.index.notna()]."
        )
    if index.has_duplicates:
        raise InputError(
            f"{owner} has duplicate labels along {dim!r}: {some(index[index.duplicated()])}. Keep "
            f"one of each with .drop_duplicates({dim!r}), or in pandas with "
            "data[~data.index.duplicated()]. Values other than directions and classes can be "
            f"averaged with .groupby({dim!r}).mean(), or in pandas .groupby(level=0).mean(). In a "
            "long table, call the column of ids 'station'."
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
    target_is_between = distance < _BETWEEN * step
    # A repeated column, 0 and 360, is no sign of another grid.
    source_is_between = (back_distance < _BETWEEN * back_step) & (back_distance > tolerance[back])
    between = target_is_between[~found].any() or source_is_between[unused].any()
    return Match(np.where(found, positions, -1), bool(between))


def _as_text(labels: Array) -> pd.Index:
    return pd.Index([as_label(x if isinstance(x, bytes) else str(x)) for x in labels], dtype=object)


def match_names(source: Array, target: Array) -> Match:
    """Match text, bytes, and numbers written as text. Letter case counts only where it must."""
    keys = [_as_text(source), _as_text(target)]
    if source.dtype.kind in "iuf" or target.dtype.kind in "iuf":
        numbers = [pd.Index(pd.to_numeric(names, errors="coerce")) for names in keys]
        keys = [
            names.where(number.isna(), number.astype(object))
            for names, number in zip(keys, numbers, strict=True)
        ]
    else:
        folded = [names.str.casefold() for names in keys]
        keys = folded if all(names.is_unique for names in folded) else keys
    if not all(names.is_unique for names in keys):  # such as "7" and "007": only the spelling tells
        keys = [pd.Index([str(x) for x in labels], dtype=object) for labels in (source, target)]
    return Match(keys[0].get_indexer(keys[1]))


def match_labels(source: Array, target: Array, role: str | None) -> Match:
    """Match labels of any kind but dates."""
    if source.dtype.kind == "m" and target.dtype.kind == "m":
        return Match(match_numbers(duration_ticks(source), duration_ticks(target)).positions)
    if source.dtype.kind not in "iuf" or target.dtype.kind not in "iuf":
        return match_names(source, target)
    is_place = role in ("longitude", "latitude", "x", "y")
    are_whole = not is_place and all((x % 1 == 0).all() for x in (source, target))
    match = match_numbers(source, target, 360 if role == "longitude" else None, exact=are_whole)
    return match if is_place or role == "time" else Match(match.positions)
