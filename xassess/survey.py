"""Design-based validation: drawing a stratified sample of a map, and weighting one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from xassess.coords.areas import find_areas
from xassess.coords.decoding import decoded
from xassess.coords.inputs import as_labelled
from xassess.coords.labels import as_label, factorize
from xassess.engine.weights import STRATUM
from xassess.errors import InputError, examples
from xassess.fields import Array, is_present

#: "proportional", "equal", or the count or share of each stratum.
Allocation: TypeAlias = str | Mapping[Any, float] | pd.Series

MAX_STRATA = 2000
# The variance within a stratum needs two samples.
_FEWEST = 2
_CELLS_AT_ONCE = 2**22


def _cells(labels: Array, areas: Array) -> tuple[Array, Array, list[Any], Array]:
    """Of the cells that can be drawn: flat positions, strata as codes and labels, and areas."""
    areas = np.broadcast_to(areas, labels.shape).ravel()
    flat = labels.ravel()
    positions = np.flatnonzero((flat if flat.dtype == bool else is_present(flat)) & (areas > 0))
    codes, names = factorize(flat[positions], "strata")
    if len(names) > MAX_STRATA:
        raise InputError(
            f"strata holds over {MAX_STRATA:,} distinct values: cut it into classes first."
        )
    return positions, codes, list(map(as_label, names.tolist())), areas[positions]


def _census(labels: Array, areas: Array) -> pd.DataFrame:
    _, codes, names, cell_areas = _cells(labels, areas)
    return pd.DataFrame(
        {"cells": np.bincount(codes), "area": np.bincount(codes, cell_areas)},
        pd.Index(names, dtype=object),
    )


def _first_to_arrive(counts: Mapping[Any, int], candidates: pd.DataFrame) -> pd.DataFrame:
    candidates = candidates.sort_values("time")
    return candidates[candidates.groupby("stratum").cumcount() < candidates.stratum.map(counts)]


def _race(
    counts: Mapping[Any, int], seed: int, first: int, labels: Array, areas: Array
) -> pd.DataFrame:
    """Each cell arrives at a random time, sooner the larger it is; the first are the sample.

    The times depend on the cell's place in the whole raster, so chunks do not change them.
    """
    positions, codes, names, cell_areas = _cells(labels, areas)
    uniform = np.random.Generator(np.random.PCG64(seed).advance(first)).random(labels.size)
    times = -np.log1p(-uniform[positions]) / cell_areas
    order = np.argsort(codes.astype(np.int16), kind="stable")
    chosen = [np.zeros(0, np.int64)]
    for name, cells in zip(names, np.split(order, np.bincount(codes).cumsum()), strict=False):
        most = min(counts[name], len(cells))
        chosen.append(cells[np.argpartition(times[cells], most - 1)[:most]])
    best = np.concatenate(chosen)
    strata = np.array(names, object)[codes[best]]
    return pd.DataFrame({"stratum": strata, "time": times[best], "cell": first + positions[best]})


def _allocate(census: pd.DataFrame, n: int | None, allocation: Allocation) -> pd.Series:
    if isinstance(allocation, Mapping | pd.Series):
        shares = pd.Series({as_label(key): value for key, value in allocation.items()}, dtype=float)
        if set(shares.index) != set(census.index) or not (shares > 0).all():
            raise InputError(
                "allocation= needs a positive number for each stratum, and no other: "
                f"{examples(census.index, 12)}."
            )
        shares, n = shares.reindex(census.index), round(shares.sum()) if n is None else n
    elif allocation in ("proportional", "equal"):
        shares = census.area if allocation == "proportional" else pd.Series(1.0, census.index)
    else:
        raise InputError(
            "allocation= is 'proportional', 'equal' or a mapping from stratum to count, not "
            f"{allocation!r}."
        )
    least = np.minimum(census.cells, _FEWEST)
    if not isinstance(n, int | np.integer) or not least.sum() <= n <= census.cells.sum():
        raise InputError(
            f"n= must be from {least.sum()}, two per stratum, to all {census.cells.sum():,} "
            f"cells, not {n!r}."
        )
    from scipy.optimize import brentq

    def counts_at(scale: float) -> Array:
        return np.clip(scale * shares.to_numpy(), least.to_numpy(), census.cells.to_numpy())

    exact = counts_at(
        brentq(
            lambda scale: counts_at(scale).sum() - n,
            0,
            2 * (census.cells / shares).max(),
            xtol=1e-300,
        )
    )
    counts = np.floor(exact + 1e-9).astype(np.int64)
    counts[np.argsort(np.round(counts - exact, 9), kind="stable")[: n - counts.sum()]] += 1
    return pd.Series(counts, census.index)


def stratified_sample(
    strata: xr.DataArray,
    n: int | None = None,
    *,
    allocation: Allocation = "proportional",
    seed: int = 0,
) -> xr.Dataset:
    """The locations of a random sample of `n` cells within the classes of a raster, or in a mask.

    `allocation` is "proportional" to area, "equal", or a mapping from stratum to count or share.
    Each stratum gets at least two samples, and a cell's chance is proportional to its area.
    The result has the cells' coordinates, their `stratum`, and the `weight`: the number of average
    cells that each stands for. A chunked raster is read twice.
    """
    if not isinstance(strata, xr.DataArray) or not strata.size or not strata.ndim:
        raise InputError(
            "strata= is a DataArray of classes, or a boolean mask, with at least one cell."
        )
    strata = as_labelled(strata)
    labels, cells = decoded(strata.variable), find_areas(strata)
    areas = cells.relative() if cells is not None and cells.dims else xr.Variable((), 1.0)
    areas = areas.set_dims(labels.sizes).transpose(*labels.dims)
    row = labels.size // len(labels)
    rows = max(_CELLS_AT_ONCE // row, 1)
    slabs = [
        (i * row, labels[i : i + rows].data, areas[i : i + rows].data)
        for i in range(0, len(labels), rows)
    ]

    def over_slabs(
        func: Callable[..., pd.DataFrame], arguments: Sequence[tuple[Any, ...]]
    ) -> Sequence[pd.DataFrame]:
        if labels.chunks is None and areas.chunks is None:
            return [func(*args) for args in arguments]
        import dask

        return dask.compute(*(dask.delayed(func)(*args) for args in arguments))

    census = pd.concat(over_slabs(_census, [slab[1:] for slab in slabs])).groupby(level=0).sum()
    if census.empty:
        raise InputError("strata= has no cell to draw: all are missing or false.")
    counts = _allocate(census, n, allocation).to_dict()
    drawn = pd.concat(
        over_slabs(_race, [(counts, seed, *slab) for slab in slabs]), ignore_index=True
    )
    drawn = _first_to_arrive(counts, drawn).sort_values("cell")
    at = zip(strata.dims, np.unravel_index(drawn.cell, strata.shape), strict=True)
    placed = strata.assign_coords(
        {d: np.arange(size) for d, size in strata.sizes.items() if d not in strata.coords}
    )
    sample = (
        placed.coords.to_dataset()
        .isel({dim: xr.Variable("sample", positions) for dim, positions in at})
        .compute()
    )
    weights = drawn.stratum.map(census.area / pd.Series(counts)).to_numpy(float)
    stratum = np.array(drawn.stratum.tolist())
    return sample.assign_coords({STRATUM: ("sample", stratum)}).assign(
        stratum=("sample", stratum, labels.attrs),
        weight=(
            "sample",
            weights,
            {"long_name": "average cells that the sample stands for", "units": "1"},
        ),
    )


def stratified_weights(
    labels: xr.DataArray | pd.Series | ArrayLike,
    areas: Mapping[Any, float] | pd.Series | xr.DataArray,
) -> xr.DataArray:
    """For each sample its stratum's area over the number of samples in that stratum.

    With ``.weighted`` and ``.bootstrap(strata=labels)``, they give scores of the whole map. They
    carry the strata as a coordinate, so each keeps its weight where reference labels are missing.
    """
    labels = as_labelled(labels)
    labels = labels if isinstance(labels, xr.DataArray) else xr.DataArray(labels)
    units = {key: text for key, text in getattr(areas, "attrs", {}).items() if key == "units"}
    areas = areas.to_series() if isinstance(areas, xr.DataArray) else areas
    area_of = {as_label(name): float(area) for name, area in areas.items()}
    values = decoded(labels.variable).values.ravel()
    codes, found = factorize(values, "labels")
    names = list(map(as_label, found))
    if unknown := [name for name in names if not area_of.get(name, -1) >= 0]:
        raise InputError(
            f"areas= has no area, or a negative one, for the strata {examples(unknown)}."
        )
    if unsampled := [name for name, area in area_of.items() if area > 0 and name not in names]:
        raise InputError(
            f"The strata {examples(unsampled)} have an area but no sample, so the map's score is "
            "not known. Merge them with others, or leave them out of areas= to score the rest."
        )
    weights = np.array([area_of[name] for name in names]) / np.bincount(codes[codes >= 0])
    weights = np.append(weights, np.nan)[codes].reshape(labels.shape)
    coords = labels.coords.assign({STRATUM: (labels.dims, values.reshape(labels.shape))})
    return xr.DataArray(weights, coords, labels.dims, "stratified_weights", units)
