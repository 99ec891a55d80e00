"""Sums as a plain Dataset, for netCDF and Zarr. docs/forecasts.md describes the format."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import xarray as xr

from xassess.chunks import evenly_chunked
from xassess.errors import InputError
from xassess.plans import InNode
from xassess.statistics.base import GridAxis, PairSums, State
from xassess.statistics.tile import Operand
from xassess.sums.summed import Details, Meaning, Summed

FORMAT = 1
_VERSION, _CONTENTS = "xassess_sums_format", "xassess_sums"
_TUPLES: dict[str, Any] = {kind.__name__: kind for kind in (Operand, GridAxis, InNode)}


def _plain(value: Any) -> Any:
    """As JSON can hold it. Named tuples keep their kind and the names of their fields."""
    if type(value).__name__ in _TUPLES:
        return {"tuple": type(value).__name__, **_plain(value._asdict())}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_restored, value))
    if not isinstance(value, dict):
        return value
    items = {key: _restored(item) for key, item in value.items()}
    return _TUPLES[items.pop("tuple")](**items) if "tuple" in items else items


def _kinds(base: type[State]) -> dict[str, type[State]]:
    below = (item for kind in base.__subclasses__() for item in _kinds(kind).items())
    return {base.__name__: base, **dict(below)}


def _state_of(name: str, arguments: Mapping[str, Any]) -> State:
    if (kind := _kinds(State).get(name)) is None:
        raise InputError(
            f"The sums hold a kind of sum, {name!r}, that is not known here. Upgrade xassess, or "
            "import the code that declares it."
        )
    # A user's function is not stored, and pooling its sums does not need it.
    functions: dict[str, Any] = {field.name: None for field in fields(kind) if not field.compare}
    return kind(**functions, **arguments)


def _field_names(state: State) -> list[str] | None:
    return ["count", "weight", *state.names()] if isinstance(state, PairSums) else None


def _fits(frame: xr.Dataset, sizes: Mapping[Hashable, int], ds: xr.Dataset) -> bool:
    """Whether a variable's coordinates can share their names with those that are there."""
    names = {*frame.variables, *frame.dims, *sizes}
    return all(
        ds.sizes.get(name) in (None, sizes.get(name, frame.sizes.get(name)))
        and (name in frame.variables) == (name in ds.variables)
        and (name not in ds.variables or ds.variables[name].identical(frame.variables[name]))
        for name in names
        if name in ds.variables or name in ds.dims
    )


def as_dataset(by_variable: Mapping[Hashable, Summed], as_datasets: bool) -> xr.Dataset:
    ds, contents = xr.Dataset(), []
    for number, (name, summed) in enumerate(by_variable.items()):
        frame, sizes = summed.frame.drop_encoding(), summed.sizes
        suffix = "" if _fits(frame, sizes, ds) else f"_{number}"
        dims = [f"{dim}{suffix}" for dim in sizes]
        names = {str(old): f"{old}{suffix}" for old in {*frame.variables, *frame.dims}}
        variables: dict[str, Any] = {}
        sums = {}
        for i, (state, summary) in enumerate(summed.summaries.items()):
            key = f"sums_{number}_{i}"
            summary = summary if isinstance(summary, np.ndarray) else evenly_chunked(summary)
            variables[key] = (f"{key}_field", *dims), summary, {"variable": str(name)}
            arguments = {f.name: getattr(state, f.name) for f in fields(state) if f.compare}
            sums[key] = {
                "kind": type(state).__name__,
                "arguments": arguments,
                "fields": _field_names(state),
            }
        keys = [keys for box in summed.covered for keys in box.values()]
        if keys:  # in halves, since netCDF 3 has no larger integers
            halves = np.concatenate(keys).astype("<i8").view("<i4").reshape(-1, 2)
            variables[f"covered_{number}"] = (f"covered_{number}_key", "covered_half"), halves
        coords = frame.rename(names).coords if suffix else frame.coords
        ds = ds.assign_coords(coords).assign(variables)
        contents.append(
            {
                "name": name,
                "meaning": summed.meaning._asdict(),
                "details": summed.details._asdict(),
                "dims": list(map(str, sizes)),
                "coords": list(map(str, frame.variables)),
                "suffix": suffix,
                "sums": sums,
                "covered": [{axis: len(box[axis]) for axis in box} for box in summed.covered],
                "mean_area": summed.mean_area,
                "n_cells": summed.n_cells,
            }
        )
    described = json.dumps(_plain({"as_datasets": as_datasets, "variables": contents}))
    return ds.assign_attrs({_VERSION: FORMAT, _CONTENTS: described})


def _summed_of(ds: xr.Dataset, number: int, entry: Mapping[str, Any]) -> Summed:
    suffix, summaries = entry["suffix"], {}
    dims = [f"{dim}{suffix}" for dim in entry["dims"]]
    for key, described in entry["sums"].items():
        state = _state_of(described["kind"], described["arguments"])
        variable = ds.variables[key].transpose(f"{key}_field", *dims)
        if len(variable) != state.n_fields or variable[0].isnull().compute().any():
            raise InputError(
                f"{key!r} was changed after the sums were stored. Select dates or regions with "
                ".sel only, and join stored sums with +, not with xarray's concat or merge."
            )
        # Read now, so that the file can be written over.
        values = variable.data if variable.chunks else variable.values
        summaries[state] = values.astype(np.float64)
    coords = {f"{name}{suffix}": ds.variables[f"{name}{suffix}"] for name in entry["coords"]}
    frame = xr.Dataset(coords=coords).compute().drop_encoding()
    if suffix:
        names = {*frame.variables, *frame.dims}
        frame = frame.rename({name: str(name).removesuffix(suffix) for name in names})
    boxes, start = [], 0
    for counts in entry["covered"]:
        halves = np.ascontiguousarray(ds.variables[f"covered_{number}"].values, "<i4")
        keys, box = halves.view("<i8").ravel(), {}
        for axis, n in counts.items():
            box[axis], start = keys[start : start + n], start + n
        boxes.append(box)
    return Summed(
        meaning=Meaning(**entry["meaning"]),
        details=Details(**entry["details"]),
        sizes={dim: ds.sizes[f"{dim}{suffix}"] for dim in entry["dims"]},
        frame=frame,
        summaries=summaries,
        covered=tuple(boxes),
        mean_area=entry["mean_area"],
        n_cells=entry["n_cells"],
    )


def from_dataset(ds: xr.Dataset) -> tuple[dict[Hashable, Summed], bool]:
    """The sums of each variable, and whether they came from Datasets."""
    if not isinstance(ds, xr.Dataset) or not {_VERSION, _CONTENTS} <= ds.attrs.keys():
        raise InputError(
            "This is no Dataset of sums. Pass what Sums.to_dataset() gave, with its attrs; open a "
            "file first with xr.load_dataset."
        )
    if (version := ds.attrs[_VERSION]) != FORMAT:
        raise InputError(
            f"The sums are in format {version}, and this xassess reads format {FORMAT}. Upgrade it."
        )
    contents = _restored(json.loads(ds.attrs[_CONTENTS]))
    by_variable = {}
    for number, entry in enumerate(contents["variables"]):
        stored_dims = [f"{dim}{entry['suffix']}" for dim in entry["dims"]]
        needed = [*entry["sums"], *(f"{name}{entry['suffix']}" for name in entry["coords"])]
        lacking = [name for name in needed if name not in ds.variables]
        if lacking := lacking or [dim for dim in stored_dims if dim not in ds.dims]:
            raise InputError(
                f"The stored sums lack {lacking[0]!r}. Pass the whole Dataset, and select from it "
                "with lists or slices, which keep their dim."
            )
        by_variable[entry["name"]] = _summed_of(ds, number, entry)
    return by_variable, contents["as_datasets"]
