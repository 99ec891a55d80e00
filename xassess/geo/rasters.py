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
from xassess.fields import OnDisk, is_on_disk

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


def _band_names(array: xr.DataArray, dim: Hashable) -> list[str]:
    """The bands' descriptions, else their own text labels, else band_1 and so on."""
    described, labels = np.atleast_1d(array.attrs.get("long_name", ())), array[dim].values
    if labels.dtype.kind in "OSU":
        return labels.astype(str).tolist()
    # A selection of bands keeps the descriptions of all, which their numbers pick from.
    if len(described) > len(labels) and labels.dtype.kind in "iu" and labels.min() >= 1:
        described = described[labels - 1] if labels.max() <= len(described) else described[:0]
    elif len(described) == len(labels) and set(labels.tolist()) == set(range(1, len(labels) + 1)):
        described = described[labels - 1]
    are_names = len(set(described)) == len(labels) and all(described)
    return described.astype(str).tolist() if are_names else [f"{dim}_{n}" for n in labels.tolist()]


def _bands(array: xr.DataArray, dim: Hashable) -> dict[Hashable, xr.Variable]:
    bands: dict[Hashable, xr.Variable] = {}
    for i, name in enumerate(_band_names(array, dim)):
        band = array.variable.isel({dim: i}).copy(deep=False)
        band.attrs = {key: value for key, value in band.attrs.items() if key not in _OF_ALL_BANDS}
        for key, own in (("scales", "scale_factor"), ("offsets", "add_offset"), ("units", "units")):
            if np.size(stated := array.attrs.get(key, ())) in (1, array.sizes[dim]):
                band.attrs[own] = np.broadcast_to(stated, array.sizes[dim])[i].item()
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
