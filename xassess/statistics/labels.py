"""Finding the distinct labels of an array, and turning labels or numbers into class numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from xassess.coords.labels import as_label
from xassess.errors import InputError, examples
from xassess.fields import Array, blank, is_present
from xassess.statistics.rows import as_native

_TABLE_SIZE = 2**16


def distinct(values: Array, most: int) -> set[Any]:
    """The labels that occur, or at least more than `most` of them."""
    from xassess.statistics import label_kernels

    if values.dtype.kind in "iu" and values.size:
        flat = as_native(values).ravel("K")
        if int(flat.max()) - (lowest := int(flat.min())) < 32:
            bits = label_kernels.present_bits(flat, flat.dtype.type(lowest))
            return {lowest + i for i in range(32) if bits >> i & 1}
    if values.dtype.kind in "iu" and values.itemsize <= 2:
        flat = as_native(values).ravel("K")
        marks = label_kernels.present_codes(flat.view(f"u{flat.itemsize}"))
        return set(np.flatnonzero(marks).astype(f"u{flat.itemsize}").view(flat.dtype).tolist())
    if values.dtype.kind in "iuf":
        present, lowest = np.zeros(_TABLE_SIZE, bool), -_TABLE_SIZE // 4
        if label_kernels.mark_present(as_native(values).ravel("K"), lowest, present):
            return set((np.flatnonzero(present) + lowest).tolist())
        values = as_native(values)
    found = pd.unique(values.ravel("K"))
    return set(map(as_label, found[is_present(found)][: most + 1].tolist())) - {""}


def _count_up(labels: Sequence[int], numbers: Sequence[float], values: Array) -> bool:
    """Whether the labels are consecutive and span the values, so a subtraction numbers them."""
    is_run = all(label - labels[0] == i == numbers[i] for i, label in enumerate(labels))
    return is_run and labels[0] >= 0 and labels[0] <= values.min() and values.max() <= labels[-1]


def number_labels(
    labels: Sequence[Any], numbers: Sequence[float], owner: str, values: Array
) -> Array:
    """Each value's number, with NaN for gaps. `labels` are spelt as by `as_label`."""
    from xassess.statistics import label_kernels

    values = as_native(values) if values.dtype.kind in "biuf" else values
    are_whole = values.dtype.kind in "iuf" and all(isinstance(label, int) for label in labels)
    if are_whole and values.dtype.kind != "f" and _count_up(labels, numbers, values):
        return values - values.dtype.type(labels[0]) if labels[0] else values
    if are_whole and values.dtype.kind != "f" and values.itemsize <= 2:
        limits, unsigned = np.iinfo(values.dtype), f"u{values.itemsize}"
        table = np.full(2**limits.bits, -1, np.float32)
        held = [i for i, label in enumerate(labels) if limits.min <= label <= limits.max]
        table[[labels[i] for i in held]] = [numbers[i] for i in held]
        out = np.empty(values.shape, np.float32)
        if label_kernels.look_up_codes(values.ravel().view(unsigned), table, out.ravel()):
            return out
    elif are_whole and max(labels) - (lowest := min(labels)) < _TABLE_SIZE:
        table = np.full(max(labels) - lowest + 1, -1, np.float32)
        table[np.array(labels, np.int64) - lowest] = numbers
        values = (
            values
            if values.flags.f_contiguous
            else np.ascontiguousarray(values).reshape(values.shape)
        )
        out = np.empty_like(values, np.float32)
        if label_kernels.look_up(values.ravel("K"), lowest, table, out.ravel("K")):
            return out
    codes, found = pd.factorize(values.ravel())
    if values.dtype.kind == "f":  # compare in the data's own precision
        labels = [
            as_label(values.dtype.type(x).item()) if isinstance(x, float) else x for x in labels
        ]
    known: dict[Any, float] = {"": np.nan, **dict(zip(labels, numbers, strict=True))}
    found_labels = [as_label(label) for label in found.tolist()]
    # Another column may write the same class in other capitals.
    folded = {label.casefold(): label for label in labels if isinstance(label, str)}
    matched = [x if x in known else folded.get(str(x).casefold(), x) for x in found_labels]
    if unknown := [label for label in matched if label not in known]:
        raise InputError(
            f"{owner} holds {examples(unknown)}, which is not among the classes "
            f"({examples(labels, 8)}). List every class in labels=, or mask the others with .where."
        )
    return np.array([*(known[label] for label in matched), np.nan], np.float32)[codes].reshape(
        values.shape
    )


def number_bins(values: Array, edges: Array) -> Array:
    """How many of the edges, along their first axis, each value reaches. NaN for gaps."""
    if len(edges) > 30 and edges.size == len(edges):
        return blank(
            np.searchsorted(edges.ravel(), values, "right").astype(np.float32), values == values
        )
    reached = np.zeros(
        np.broadcast_shapes(values.shape, edges.shape[1:]), np.min_scalar_type(len(edges))
    )
    flags = np.empty(reached.shape, bool)
    for edge in edges:
        reached += np.greater_equal(values, edge, out=flags).view(np.uint8)
    return blank(blank(reached, np.equal(values, values, out=flags)), ~np.isnan(edges).any(axis=0))
