"""Rasters as users open them, as Datasets with one variable for each band."""

import re
from collections.abc import Hashable
from math import ceil, sqrt
from typing import TypeVar

import numpy as np
import xarray as xr

from xassess.coords.axes import role_of
from xassess.coords.decoding import decoded
from xassess.coords.inputs import as_labelled, data_names
from xassess.coords.places import find_layout
from xassess.errors import InputError
from xassess.fields import Array, OnDisk, is_on_disk

Raster = TypeVar("Raster", xr.DataArray, xr.Dataset)

# The values of all bands in one chunk of a file that was opened without chunks.
_VALUES_IN_A_PIECE = 2**22
_OF_ALL_BANDS = ("long_name", "scales", "offsets", "units")


def _variables(raster: xr.DataArray | xr.Dataset) -> list[xr.Variable]:
    is_array = isinstance(raster, xr.DataArray)
    return [raster.variable] if is_array else list(raster.data_vars.variables.values())


def is_large_file(raster: xr.DataArray | xr.Dataset) -> bool:
    """Whether it was opened without chunks, and is too large to be read at once."""
    on_disk = [OnDisk(variable) for variable in _variables(raster) if is_on_disk(variable)]
    return any(each.is_large for each in on_disk)


def in_pieces(raster: Raster) -> Raster:
    """A large file that was opened without chunks, in chunks of whole tiles or rows of the file."""
    if not is_large_file(raster) or (grid := find_layout(raster)) is None or not grid.is_grid:
        return raster
    variables = [v for v in _variables(raster) if set(grid.dims) <= set(v.dims)]
    stored = variables[0].encoding.get("preferred_chunks", {})
    # A file holds the bands of a cell side by side, but its times or levels apart.
    others = {d: n for d, n in raster.sizes.items() if d not in grid.dims}
    chunks = {
        d: n if role_of(d) is None else int(np.max(stored.get(d, 1))) for d, n in others.items()
    }
    depth = sum(int(np.prod([chunks[d] for d in v.dims if d in chunks])) for v in variables)
    (down, across), cells = grid.dims, max(_VALUES_IN_A_PIECE // depth, 1)
    height, width = (
        int(np.max(stored.get(d, n))) for d, n in ((down, 1), (across, raster.sizes[across]))
    )
    width *= ceil(sqrt(cells) / width)
    height *= max(cells // min(width, raster.sizes[across]) // height, 1)
    return raster.chunk(chunks | {down: height, across: width})


def _by_band(array: xr.DataArray, dim: Hashable, key: str) -> Array | None:
    """An attr for each band. A selection keeps those of all bands, which its numbers pick from."""
    stated, labels = np.atleast_1d(array.attrs.get(key, ())), array[dim].values
    are_numbers = labels.dtype.kind in "iu" and len(set(labels)) == len(labels)
    if are_numbers and labels.min() >= 1 and labels.max() <= len(stated):
        return stated[labels - 1]
    return np.broadcast_to(stated, labels.shape) if len(stated) in (1, len(labels)) else None


def _band_names(array: xr.DataArray, dim: Hashable) -> list[str]:
    """The bands' own text labels, else their descriptions, else band_1 and so on."""
    labels, described = array[dim].values, _by_band(array, dim, "long_name")
    for names in (labels if labels.dtype.kind in "OSU" else None, described):
        if names is not None and len(set(names)) == len(labels) and all(names):
            return names.astype(str).tolist()
    # Files of one band that were joined are all number 1.
    are_distinct = len(set(labels)) == len(labels)
    return [f"{dim}_{n}" for n in (labels.tolist() if are_distinct else range(1, len(labels) + 1))]


def _bands(array: xr.DataArray, dim: Hashable) -> dict[Hashable, xr.Variable]:
    bands: dict[Hashable, xr.Variable] = {}
    for i, name in enumerate(_band_names(array, dim)):
        band = array.variable.isel({dim: i}).copy(deep=False)
        band.attrs = {key: value for key, value in band.attrs.items() if key not in _OF_ALL_BANDS}
        for key, own in (("scales", "scale_factor"), ("offsets", "add_offset"), ("units", "units")):
            if (stated := _by_band(array, dim, key)) is not None:
                band.attrs[own] = stated[i].item()
        bands[name] = decoded(band, f"The band {name!r}")
    return bands


def _band_dim(array: xr.DataArray, grid_dims: tuple[Hashable, ...]) -> Hashable:
    others = [dim for dim in array.dims if dim not in grid_dims]
    is_of_bands = len(others) == 1 and str(others[0]).lower() in (
        "band",
        "bands",
        "variable",
        "layer",
    )
    return others[0] if is_of_bands else None


def by_band(raster: xr.DataArray | xr.Dataset) -> xr.Dataset:
    """One variable for each band, named by its description. Other Datasets stay as they are."""
    raster = in_pieces(as_labelled(raster))
    is_split = isinstance(raster, xr.Dataset) and all(isinstance(name, int) for name in raster)
    if isinstance(raster, xr.Dataset) and is_split and raster.data_vars:
        # `to_dataset("band")` leaves what describes the bands in the Dataset's attrs.
        raster = raster.to_dataarray("band")
    grid = find_layout(raster)
    dims = () if grid is None else grid.dims
    if isinstance(raster, xr.DataArray):
        described = raster.attrs.get("long_name")
        name = raster.name or (described if isinstance(described, str) else "band_1")
        crs = {"crs": raster.attrs["crs"]} if "crs" in raster.attrs else {}
        if raster.name is None and _band_dim(raster, dims) is None and raster.ndim != 2:
            raise InputError(
                f"The array on {raster.dims} has no name and no dim 'band'. Pass a Dataset with a "
                "variable for each feature, or bands as rioxarray opens them."
            )
        raster = raster.to_dataset(name=name).assign_attrs(crs)
    for name in data_names(raster):
        if (dim := _band_dim(raster[name], dims)) is not None:
            raster = raster.drop_vars([name]).assign(_bands(raster[name], dim))
    # rioxarray's band_as_variable numbers the variables, and describes each in its long name.
    numbered = [name for name in raster.data_vars if re.fullmatch(r"band_\d+", str(name))]
    names = {name: raster[name].attrs.get("long_name") for name in numbered}
    if all(isinstance(new, str) and new for new in names.values()) and len(
        {*names.values()}
    ) == len(names):
        raster = raster.rename(names)
    in_use = {dim for variable in raster.data_vars.values() for dim in variable.dims}
    unused = [dim for dim in ("band", "bands", "variable", "layer") if dim in raster.dims]
    return raster.drop_dims([dim for dim in unused if dim not in in_use])
