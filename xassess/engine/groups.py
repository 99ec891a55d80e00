"""Turning what `groupby` is given into codes, and the labels of the groups."""

from collections.abc import Hashable, Mapping, Sequence, Sized
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from xassess.coords.labels import factorize, in_native_order
from xassess.engine.job import Codes
from xassess.errors import InputError
from xassess.fields import Array, SourceArray
from xassess.metrics.probabilities import MAX_BINS
from xassess.pairing.operands import GROUPER, conform
from xassess.pairing.pair import Pair
from xassess.threads import each, n_threads

#: What a modifier takes: a variable's name, labelled data, or plain values.
Given: TypeAlias = str | xr.DataArray | xr.Dataset | pd.Series | ArrayLike
#: What to group by: one set of labels, several, or none.
By: TypeAlias = Given | Sequence[Given] | None

MAX_GROUPS = 10**7
_BINNED_AT_ONCE = 2**19


@dataclass(frozen=True)
class Grouping:
    dim: Hashable
    codes: Codes
    #: The labels along `dim`, any coordinates beside them, and those of dims that codes add.
    coords: dict[Hashable, Any]
    #: Dims that only repeat the data, for groups that overlap.
    overlaps: tuple[Hashable, ...] = ()
    guards: tuple[Any, ...] = ()


def label_coords(
    dim: Hashable, labels: pd.Index, attrs: Mapping[str, Any] | None = None
) -> dict[Hashable, Any]:
    """Labels as coordinates that netCDF and Zarr can hold: bins as text, beside their edges."""
    if isinstance(getattr(labels, "dtype", None), pd.CategoricalDtype):
        labels = pd.Index(labels).astype(labels.dtype.categories.dtype)
    if isinstance(labels, pd.IntervalIndex):
        edges: dict[Hashable, Any] = {
            f"{dim}_{side}": (dim, getattr(labels, side).values, attrs)
            for side in ("left", "right")
        }
        return {dim: (dim, np.array([str(label) for label in labels])), **edges}
    values = np.asarray(labels)
    if values.dtype == object and pd.api.types.infer_dtype(values) == "date":
        values = values.astype("datetime64[s]")
    is_text = values.dtype == object and pd.api.types.infer_dtype(values) in (
        "string",
        "mixed-integer",
    )
    return {dim: (dim, values.astype(str) if is_text else values, attrs)}


def _described(attrs: Mapping[Hashable, Any]) -> dict[str, Any]:
    return {
        key: attrs[key]
        for key in ("long_name", "units", "flag_values", "flag_meanings")
        if key in attrs
    }


def _codes(codes: xr.Variable, n: int, name: Hashable) -> Codes:
    if not 0 < n <= MAX_GROUPS:
        raise InputError(
            f"groupby({name!r}) makes {n:,} groups; it takes 1 to {MAX_GROUPS:,}. "
            + ("Bin the labels with xarray's BinGrouper." if n else "All its labels are missing.")
        )
    return Codes(SourceArray.of(codes), n)


def each_of(by: By) -> list[Any]:
    """What to group by, given as one thing, several or None."""
    if by is None:
        return []
    return list(by) if isinstance(by, list | tuple) else [by]


def by_labels(pair: Pair, by: Given) -> Grouping:
    """One group per distinct label. Chunked labels are read, since they shape the result."""
    side, guards = conform(pair, by, "group labels", may_lack=True, may_add_dims=True)
    labels = side.variable()
    values: Array | pd.Categorical = labels.values.ravel()
    if isinstance(side.dtype, pd.CategoricalDtype):
        values = pd.Categorical(values, dtype=side.dtype)
    codes, distinct = factorize(values, side.label)
    if side.dtype.kind in "biu" and distinct.dtype != side.dtype:  # gaps made them floats
        distinct = distinct.astype(side.dtype.newbyteorder("="))
    if side.name == "fold" and len(distinct) and distinct[0] == -1:  # never tested
        codes, distinct = np.maximum(codes - 1, -1), distinct[1:]
    dim = "group" if side.name is None else side.name
    coords = label_coords(dim, distinct, _described(side.attrs))
    coords |= {
        d: side.frame[d].variable for d in labels.dims if d not in pair.sizes and d in side.frame
    }
    numbers = xr.Variable(labels.dims, codes.reshape(labels.shape))
    return Grouping(dim, _codes(numbers, len(distinct), dim), coords, guards=guards)


def _factorized(
    grouper: xr.groupers.Grouper, labels: xr.DataArray
) -> tuple[xr.Variable, Hashable, pd.Index]:
    """The codes, and the name and labels of their dim."""
    if type(grouper) is not xr.groupers.BinGrouper or labels.chunks is not None:
        groups = deepcopy(grouper).factorize(labels)
        return groups.codes.variable, groups.codes.name, groups.full_index
    # xarray would also list each bin's members one by one, which takes ten times longer.
    options = ("bins", "right", "labels", "precision", "include_lowest", "duplicates")
    cut = partial(pd.cut, **{name: getattr(grouper, name) for name in options})
    pieces = labels.size // _BINNED_AT_ONCE + 1 if np.ndim(grouper.bins) else 1
    binned = list(
        each(cut, np.array_split(in_native_order(labels.values.ravel()), pieces), n_threads())
    )
    codes = np.concatenate([piece.codes for piece in binned]).reshape(labels.shape)
    if codes.max() < 0:
        raise ValueError("no value lies within its bins")
    return xr.Variable(labels.dims, codes), f"{labels.name}_bins", binned[0].categories


def by_grouper(pair: Pair, name: str, grouper: xr.groupers.Grouper) -> Grouping:
    """The groups of one of xarray's Groupers."""
    if not isinstance(grouper, xr.groupers.Grouper):
        raise InputError(
            f"{name}= takes one of xarray's Groupers; write groupby({name!r}) for its labels."
        )
    bins = getattr(grouper, "bins", 0)
    if (len(bins) if isinstance(bins, Sized) else bins) > MAX_BINS:
        raise InputError(f"{name}= takes at most {MAX_BINS:,} bins. Use wider ones.")
    side, guards = conform(pair, name, GROUPER, may_lack=True)
    labels = xr.DataArray(side.variable(), name=side.name)
    if (
        labels.chunks is not None
        and getattr(grouper, "labels", None) is None
        and np.ndim(getattr(grouper, "bins", 0)) == 0
    ):
        labels = labels.compute()
    order = None
    if isinstance(grouper, xr.groupers.Resampler | xr.groupers.SeasonGrouper):
        # These want dates in order, as their own index.
        dates, order = np.unique(labels.values, return_inverse=True)
        dims, order = labels.dims, order.reshape(labels.shape)
        labels = xr.DataArray(dates, {side.name: dates}, (side.name,), name=side.name)
    try:
        codes, dim, index = _factorized(grouper, labels)
    except (ValueError, TypeError) as error:
        raise InputError(f"{type(grouper).__name__} cannot group {name!r}: {error}") from error
    if order is not None:
        codes = codes.isel({labels.dims[0]: xr.Variable(dims, order)})
    overlaps = tuple(d for d in codes.dims if d not in pair.sizes)
    coords = label_coords(dim, index, _described(side.attrs))
    return Grouping(
        dim,
        _codes(codes if codes.dtype.kind == "i" else codes.astype(np.int64), len(index), dim),
        coords,
        overlaps,
        guards,
    )


def joint_codes(groupings: Sequence[Grouping]) -> xr.Variable:
    """One code for each combination of groups. Chunked codes are read."""
    joint = xr.Variable((), 0)
    for grouping in groupings:
        field = grouping.codes.field
        assert isinstance(field, SourceArray)
        codes = xr.Variable(field.axes, field.data).compute().astype(np.int64)
        joint = (joint * grouping.codes.n + codes).where((joint >= 0) & (codes >= 0), -1)
    return joint
