"""Telling a renumbered table from an unchanged one, by a short hash of each of its values."""

from collections.abc import Hashable, Mapping
from zlib import crc32

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xassess.coords.axes import Labelled, variables_of
from xassess.coords.decoding import decoded
from xassess.fields import Array, is_present

# One number for each row of a column; 0 where it has no value.
Fingerprint = NDArray[np.int32]
_AT_ONCE = 2**16  # few enough values that the intermediate arrays stay in the CPU cache
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def columns_along(obj: Labelled, dim: Hashable) -> dict[str, xr.Variable]:
    """The variables along this dim alone, other than its index."""
    found = dict(variables_of(obj))
    if isinstance(obj, xr.DataArray):
        found.setdefault(obj.name, obj.variable)
    return {
        str(name): column for name, column in found.items() if column.dims == (dim,) and name != dim
    }


def fingerprints(columns: Mapping[str, xr.Variable]) -> dict[str, Fingerprint]:
    """Chunked columns are read in one graph."""
    hashed = {}
    for name, column in columns.items():
        plain = decoded(column.to_base_variable())
        if plain.chunks:
            hashed[name] = "row_", plain.data.map_blocks(_hashed, meta=np.empty(0, np.int32))
        else:
            hashed[name] = "row_", _hashed(np.asarray(plain.data))
    found = xr.Dataset(hashed).compute()
    return {name: found[name].values for name in columns}


def _hashed(values: Array) -> Fingerprint:
    """Part of the stored format, so it rests on no library's own hash."""
    if len(values) > _AT_ONCE:
        return np.concatenate(
            [_hashed(values[i : i + _AT_ONCE]) for i in range(0, len(values), _AT_ONCE)]
        )
    if values.dtype.kind in "biuf":
        # In single precision, which survives a trip through text or a narrower dtype.
        with np.errstate(over="ignore"):
            words = np.add(values, 0, dtype=np.float32).view(np.uint32).astype(np.uint64)
    elif values.dtype.kind in "mM":
        words = values.astype(f"{values.dtype.kind}8[us]").view(np.uint64)
    else:
        texts = (str(value).encode(errors="replace") for value in values.tolist())
        words = np.fromiter(map(crc32, texts), np.uint64, len(values))
    words *= _GOLDEN_RATIO
    words >>= 33
    return np.maximum(words.astype(np.int32), 1) * is_present(values)


def compare(
    known: Mapping[str, Fingerprint], given: Mapping[str, Fingerprint], rows: NDArray[np.intp]
) -> tuple[list[str], list[str]]:
    """The columns that confirm that the given rows are `rows`, and those that show they are not.

    A column with new values does neither. Nor does one that was shuffled on its own, as in a
    permutation test, if the others tell the rows apart.
    """
    same, moved = [], []
    for name, hashes in given.items():
        filled = hashes != 0
        if name not in known or not filled.any():
            continue
        if np.array_equal(known[name][rows[filled]], hashes[filled]):
            same.append(name)
        elif np.ptp(hashes[filled]) and _drawn_from(known[name], hashes[filled]):
            moved.append(name)
    if same and moved and _n_distinct(given, same) == _n_distinct(given, same + moved):
        return same, []
    return same, moved


def _drawn_from(known: Fingerprint, given: Fingerprint) -> bool:
    ours, theirs = (pd.Series(side).value_counts() for side in (known, given))
    return bool((theirs <= ours.reindex(theirs.index, fill_value=0)).all())


def _n_distinct(columns: Mapping[str, Fingerprint], names: list[str]) -> int:
    return len(pd.DataFrame({name: columns[name] for name in names}).drop_duplicates())
