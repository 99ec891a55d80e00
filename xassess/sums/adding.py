"""Adding the sums of one variable to others: joined by label, and never twice."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.times import Times
from xassess.coords.units import conversion
from xassess.engine.job import ArrayOrLazy
from xassess.errors import InputError, examples, some
from xassess.fields import Array
from xassess.pairing.pair import MODEL
from xassess.statistics.base import State
from xassess.sums import coverage
from xassess.sums.summed import FIELD, Summed

_ADVICE = {
    "units": "Convert the data of one before making its sums.",
    "unsized_cells": (
        "One row or column does not tell how large its cells are. Cut tiles of at least two, or "
        "give the observations' grid cell bounds."
    ),
    "classes": "List the same classes for every batch, with .classes(labels=[...]).",
}


def _require_alike(first: Summed, second: Summed) -> None:
    for name, ours, theirs in zip(
        first.meaning._fields, first.meaning, second.meaning, strict=True
    ):
        is_one_unit = name == "units" and ours and theirs and conversion(ours, theirs) == (1, 0)
        if ours != theirs and not is_one_unit:
            advice = _ADVICE.get(name, "Make both with the same options and modifiers.")
            both = " and ".join(repr("none" if each == "" else each) for each in (ours, theirs))
            raise InputError(f"The sums differ in their {name.replace('_', ' ')}: {both}. {advice}")
    if first.summaries.keys() != second.summaries.keys() or set(first.sizes) != set(second.sizes):
        each = [f"{examples(s.details.scores, 8)} on {tuple(s.sizes)}" for s in (first, second)]
        raise InputError(
            f"One of the sums holds {each[0]}, and the other {each[1]}. Make both with the same "
            "scores, the same dim= and the same number of members."
        )


def _require_same_scalars(first: Summed, second: Summed) -> None:
    for name, ours in first.frame.variables.items():
        theirs = second.frame.variables.get(name, ours)
        if not ours.ndim and not ours.equals(theirs):
            raise InputError(
                f"The sums are of different {name!r}: {some(ours.values.flat)} and "
                f"{some(theirs.values.flat)}. Keep it as a dim, by selecting with a list, or drop "
                "it with .drop_vars to pool the two."
            )


def _joint_labels(first: Summed, second: Summed, dim: Hashable) -> pd.Index | None:
    """All labels of both along a dim, or None if they have the same."""
    ours, theirs = first.frame.indexes.get(dim), second.frame.indexes.get(dim)
    if ours is None and theirs is None and first.sizes[dim] == second.sizes[dim]:
        return None
    if ours is not None and theirs is not None and ours.equals(theirs):
        return None
    if ours is None or theirs is None or not ours.is_unique or not theirs.is_unique:
        raise InputError(
            f"The sums keep {dim!r}, but cannot be joined along it without distinct labels on "
            "both. Label it with .assign_coords, or add it to dim=."
        )
    kinds = {index.dtype.kind.replace("u", "i").replace("i", "f") for index in (ours, theirs)}
    is_rounded = ours.dtype.kind == theirs.dtype.kind == "f" and ours.dtype != theirs.dtype
    if len(kinds) > 1 or is_rounded or (type(ours[0]) is not type(theirs[0]) and kinds == {"O"}):
        raise InputError(
            f"The labels of {dim!r} are {ours.dtype} in one of the sums ({some(ours)}) and "
            f"{theirs.dtype} in the other ({some(theirs)}). Give the data one kind of label."
        )
    labels = ours.append(theirs[~theirs.isin(ours)])
    if isinstance(ours[0], str):
        return labels
    is_falling = any(len(index) > 1 and index.is_monotonic_decreasing for index in (ours, theirs))
    return labels.sort_values(ascending=not is_falling)


def _joint_frame(first: Summed, second: Summed, labels: dict[Hashable, pd.Index]) -> xr.Dataset:
    if not first.frame.variables and not second.frame.variables:
        return first.frame
    frames = [side.frame.reset_coords().reindex(labels) for side in (first, second)]
    try:
        frame = xr.merge(frames, compat="no_conflicts", join="exact", combine_attrs="override")
    except ValueError as error:
        raise InputError(
            f"The sums have the same labels, but other coordinates beside them ({error}) Label "
            "the kept dims by what tells their values apart."
        ) from None
    # Joining may leave starts and leads without a valid time, which those two give again.
    times = Times.of(frame := frame.set_coords(list(frame.data_vars)))
    if times.start in frame.dims and times.lead in frame.dims and times.valid in frame.variables:
        frame = frame.drop_vars([times.valid]) if frame[times.valid].isnull().any() else frame
    return frame


def _on_labels(
    side: Summed, state: State, dims: tuple[Hashable, ...], labels: dict[Hashable, pd.Index]
) -> ArrayOrLazy:
    """A summary along `dims`, and empty at the labels that it lacks."""
    summary = side.summaries[state]
    if not labels and dims == tuple(side.sizes):
        return summary
    known = {dim: side.frame.indexes[dim] for dim in labels}
    array = xr.DataArray(summary, known, (FIELD, *side.sizes)).transpose(FIELD, *dims)
    return array.reindex(labels, fill_value=0.0).data


def _merged(state: State, scales: tuple[float, float], first: Array, second: Array) -> Array:
    with np.errstate(all="ignore"):
        # An axis of slots, as summaries have, also keeps single values arrays.
        total, part = (
            state.weighted(summary[:, None], scale)
            for summary, scale in zip((first, second), scales, strict=True)
        )
        state.merge(total, part)
    return total[:, 0]


def _added(state: State, scales: tuple[float, float], first: Any, second: Any) -> ArrayOrLazy:
    merged = partial(_merged, state, scales)
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return merged(first, second)
    import dask.array as da

    axes = tuple(range(first.ndim))
    first, second = (da.asarray(summary).rechunk({0: -1}) for summary in (first, second))
    return da.blockwise(merged, axes, first, axes, second, axes, meta=np.empty((0,) * len(axes)))


def _require_new(first: Summed, second: Summed, counts: list[ArrayOrLazy]) -> None:
    has_dates = any(coverage.TIME in box for box in first.covered)
    keeps_time = has_dates and "time" not in first.details.summed_dims
    models = [set(side.frame.indexes.get(MODEL, ())) for side in (first, second)]
    if models[0] != models[1] and not keeps_time:
        raise InputError(
            f"One of the sums is of the models {examples(models[0], 8)} and the other of "
            f"{examples(models[1], 8)}, which would be scored on different pairs. Make both for "
            "the same models, or keep the time, so that dates which a model lacks can be left out."
        )
    # A forecast may come again once more of its leads are observed, so only counts can tell.
    if (
        coverage.overlap(first.covered, second.covered)
        and ((counts[0] > 0) & (counts[1] > 0)).any()
    ):
        raise InputError(
            "The sums cover some of the same dates and places, which would count twice. Make the "
            "new sums from new data only. If the places differ, give them coordinates that say so."
        )


def add(first: Summed, second: Summed) -> Summed:
    _require_alike(first, second)
    _require_same_scalars(first, second)
    dims = tuple(first.sizes)
    labels = {d: found for d in dims if (found := _joint_labels(first, second, d)) is not None}
    both = {
        state: [_on_labels(side, state, dims, labels) for side in (first, second)]
        for state in first.summaries
    }
    _require_new(first, second, [summary[0] for summary in next(iter(both.values()))])
    # The areas of each are relative to its own cells, which differ where places are added.
    mean_area, n_cells = first.mean_area, first.n_cells + second.n_cells
    if first.mean_area != second.mean_area:
        mean_area = (first.mean_area * first.n_cells + second.mean_area * second.n_cells) / n_cells
    scales = first.mean_area / mean_area, second.mean_area / mean_area
    return replace(
        first,
        sizes={dim: len(labels[dim]) if dim in labels else first.sizes[dim] for dim in dims},
        frame=_joint_frame(first, second, labels),
        summaries={state: _added(state, scales, *pair) for state, pair in both.items()},
        covered=coverage.joined(first.covered, second.covered),
        mean_area=mean_area,
        n_cells=n_cells,
    )
