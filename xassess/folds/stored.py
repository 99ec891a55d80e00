"""Folds as a plain Dataset, for netCDF and Zarr."""

import json
import zlib

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.axes import without_bounds
from xassess.coords.dates import clock_values, with_dates
from xassess.coords.decoding import decoded
from xassess.errors import InputError
from xassess.fields import Array, is_present
from xassess.folds.partition import Partition
from xassess.folds.samples import Samples

FORMAT_VERSION = 1
_VERSION_ATTR = "xassess_folds_version"
_OWN_VARIABLES = [
    "fold_label",
    "fold_usable",
    "fold_valid",
    "fold_withheld",
    "fold_draws",
    "fold_fingerprint",
]


def write(samples: Samples, partition: Partition, description: str) -> xr.Dataset:
    frame, dims, shape = samples.frame, list(samples.sizes), tuple(samples.sizes.values())
    # Neither file format holds a MultiIndex.
    stacked = {
        dim: list(index.names)
        for dim in dims
        if isinstance(index := frame.indexes.get(dim), pd.MultiIndex)
    }
    frame = frame.reset_index(list(stacked))
    variables = {
        name: (
            variable.dims,
            _storable(variable),
            without_bounds(variable.attrs),
        )
        for name, variable in frame.variables.items()
    }
    variables["fold_label"] = (("repeat", *dims), partition.labels.reshape(-1, *shape), {})
    variables["fold_usable"] = (tuple(dims), partition.usable.reshape(shape), {})
    variables["fold_valid"] = (tuple(dims), samples.valid.reshape(shape), {})
    if partition.withheld.size:  # netCDF takes a dim of length 0 for an unlimited one
        variables["fold_withheld"] = (("fold_run", "fold_edge"), partition.withheld, {})
    if partition.draws is not None:
        variables["fold_draws"] = (("repeat", *dims), partition.draws.reshape(-1, *shape), {})
    if samples.fingerprints:
        prints = np.stack(list(samples.fingerprints.values()))
        variables["fold_fingerprint"] = (("fold_column", *dims), prints, {})
    attrs = {
        **samples.frame.attrs,
        _VERSION_ATTR: FORMAT_VERSION,
        "n_folds": partition.n_folds,
        "description": description,
        "keys": json.dumps(samples.keys),
        "stacked": json.dumps(stacked),
        "columns": json.dumps(list(samples.fingerprints)),
    }
    ds = xr.Dataset(variables, attrs=attrs).set_coords(list(frame.coords)).copy(deep=True)
    return ds.assign_attrs(checksum=_checksum(ds))


def _storable(variable: xr.Variable) -> Array:
    """The values, with gaps among objects as NaN or empty text, which files can hold."""
    values = decoded(xr.Variable(variable.dims, clock_values(variable))).values
    if values.dtype == object and not (known := is_present(values)).all():
        return np.where(known, values, "")
    return values


def read(ds: xr.Dataset) -> tuple[Samples, Partition, str]:
    version = ds.attrs.get(_VERSION_ATTR) if isinstance(ds, xr.Dataset) else None
    if not isinstance(version, int | np.integer):
        raise InputError(
            f"These are not stored folds: expected a Dataset with the attribute {_VERSION_ATTR!r}, "
            "as Folds.to_dataset() returns."
        )
    if version > FORMAT_VERSION:
        raise InputError(
            f"These folds are stored in format {version}, and this xassess reads up to format "
            f"{FORMAT_VERSION}. Upgrade xassess."
        )
    try:
        return _read_version_1(ds.compute().copy(deep=True))
    except (KeyError, ValueError) as error:
        raise InputError(
            f"These stored folds were changed or are incomplete ({error}). Read them whole, and "
            "select from the data instead."
        ) from error


def _read_version_1(ds: xr.Dataset) -> tuple[Samples, Partition, str]:
    if ds.attrs["checksum"] != _checksum(ds):
        raise ValueError("the checksum differs")
    sizes = dict(ds["fold_usable"].sizes)
    usable, valid = (ds[name].values.astype(bool).ravel() for name in ("fold_usable", "fold_valid"))
    labels = ds["fold_label"].values.astype(np.int32).reshape(-1, len(usable))
    withheld = np.asarray(ds.get("fold_withheld", np.empty((0, 2))), np.int64)
    frame = ds.drop_vars(_OWN_VARIABLES, errors="ignore").set_index(json.loads(ds.attrs["stacked"]))
    frame.attrs = {"crs": ds.attrs["crs"]} if "crs" in ds.attrs else {}
    draws = ds["fold_draws"].values.astype(np.int16) if "fold_draws" in ds else None
    draws = None if draws is None else draws.reshape(labels.shape)
    keys, prints = tuple(json.loads(ds.attrs["keys"])), {}
    if "fold_fingerprint" in ds:
        rows = ds["fold_fingerprint"].values.astype(np.int32)
        prints = dict(zip(json.loads(ds.attrs["columns"]), rows, strict=True))
    return (
        Samples(
            sizes, with_dates(frame, strict=False).drop_encoding(), keys, valid, fingerprints=prints
        ),
        Partition(int(ds.attrs["n_folds"]), labels, usable, withheld, draws),
        str(ds.attrs["description"]),
    )


def _checksum(ds: xr.Dataset) -> str:
    """Withheld runs go by position, so sorting or cutting a stored Dataset would make them leak."""
    content = b"".join(
        ds[name].values.astype("<i8").tobytes() for name in _OWN_VARIABLES if name in ds
    )
    return f"{zlib.crc32(content):08x}"
