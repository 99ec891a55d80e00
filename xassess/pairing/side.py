"""One side of a pair: its values as a field, and its coordinates as a frame without data."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xassess.errors import InputError, examples
from xassess.fields import Array, Derived, Field, Stored, blank
from xassess.geo.axes import (
    Horizontal,
    bounds_name,
    find_layout,
    grid_mapping,
    grid_mapping_names,
    role_of,
)
from xassess.geo.inputs import decoded, unwrapped, with_dates
from xassess.states.labels import as_label


def _seconds(values: Array) -> Array:
    elapsed = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
    return elapsed / np.timedelta64(1, "s")


def _frame(array: xr.DataArray, source: xr.Dataset | None, data_names: Any) -> xr.Dataset:
    """The coordinates, and what describes them in the Dataset: bounds, CRS, a table's axes."""
    frame = array.coords.to_dataset()
    if "crs" in (attrs := array.attrs if source is None else source.attrs | array.attrs):
        frame.attrs["crs"] = attrs["crs"]
    crs = grid_mapping(frame if source is None else source, of=array)
    if others := [name for name in grid_mapping_names(frame) if frame.variables[name] is not crs]:
        frame = frame.drop_vars(others)
    if source is not None:
        dims = set(array.dims)
        extra = {
            name: variable
            for name, variable in source.variables.items()
            if name not in frame.variables and name not in data_names and set(variable.dims) <= dims
            if variable is crs or "cf_role" in variable.attrs or role_of(name, variable)
        }
        for variable in [*frame.variables.values(), *extra.values()]:
            if (name := bounds_name(variable)) in source.variables:
                extra[name] = source.variables[name]
        frame = frame.assign_coords(extra) if extra else frame
    return with_dates(frame)


@dataclass(frozen=True)
class Side:
    #: What messages call it, such as "obs 'tas'".
    label: str
    name: Hashable
    field: Field
    frame: xr.Dataset
    attrs: Mapping[Hashable, Any]
    dtype: Any
    #: The Dataset that it came from, where modifiers look up variable names.
    source: xr.Dataset | None = None

    @classmethod
    def of(
        cls,
        array: xr.DataArray,
        role: str,
        source: xr.Dataset | None = None,
        data_names: tuple[Hashable, ...] = (),
        frame: xr.Dataset | None = None,
    ) -> "Side":
        label = role if array.name is None else f"{role} {array.name!r}"
        if len(set(array.dims)) < array.ndim:
            raise InputError(f"{label} has one dim twice, {array.dims}: rename one.")
        if 0 in array.shape:
            raise InputError(
                f"{label} is empty along {array.dims[array.shape.index(0)]!r}. Check the "
                "selection: a slice must run in the direction of its labels, and within their "
                "range."
            )
        variable = decoded(unwrapped(array.variable), label)
        if variable.dtype.kind == "c":
            raise InputError(f"{label} is complex. Score its .real, its .imag or abs() of it.")
        dtype = np.dtype(bool) if variable.attrs.get("dtype") == "bool" else variable.dtype
        frame = _frame(array, source, (array.name, *data_names)) if frame is None else frame
        return cls(label, array.name, Stored.of(variable), frame, variable.attrs, dtype, source)

    def as_numbers(self) -> "Side":
        """With durations and dates in seconds."""
        if self.dtype.kind not in "mM":
            return self
        field, attrs = Derived(_seconds, (self.field,)), {**self.attrs, "units": "s"}
        return replace(self, field=field, attrs=attrs, dtype=np.dtype(float))

    @property
    def sizes(self) -> dict[Hashable, int]:
        return self.field.sizes

    @property
    def units(self) -> str | None:
        # A comparison may have left the units of its numbers on a boolean.
        return None if self.dtype.kind == "b" else str(self.attrs.get("units", "")).strip() or None

    @property
    def holds_numbers(self) -> bool:
        return isinstance(self.dtype, np.dtype) and self.dtype.kind in "biuf"

    @property
    def dtype_of_means(self) -> Any:
        """They keep the values' precision for thresholds, so that a mean of 0.7s reaches 0.7."""
        return self.dtype if self.dtype.kind == "f" else np.dtype(float)

    @property
    def holds_classes(self) -> bool:
        return not self.holds_numbers or "flag_values" in self.attrs

    @property
    def flags(self) -> dict[Any, Any]:
        """The CF flag values, each with its meaning, or with itself if it has no other."""
        given = self.attrs.get("flag_values", ())
        given = (
            [float(x) for x in given.replace(",", " ").split()] if isinstance(given, str) else given
        )
        values = [as_label(value) for value in np.ravel(given).tolist()]
        meanings = self.attrs.get("flag_meanings", "")
        meanings = meanings.split() if isinstance(meanings, str) else list(meanings)
        are_names = (
            len(set(meanings)) == len(values)
            and pd.isna(pd.to_numeric(meanings, errors="coerce")).any()
        )
        return dict(zip(values, meanings if are_names else values, strict=True))

    def sample(self) -> str:
        """For a message on text: some that is no number, if that is at hand."""
        if not isinstance(self.field, Stored) or self.field.is_lazy:
            return "text"
        labels = pd.Series(self.field.data.flat[:10_000]).dropna().astype(str).drop_duplicates()
        words = labels[pd.to_numeric(labels, errors="coerce").isna()]
        return f"text, such as {examples(map(repr, words if len(words) else labels))}"

    @cached_property
    def horizontal(self) -> Horizontal | None:
        return find_layout(self.frame)

    def index(self, dim: Hashable) -> pd.Index | None:
        return self.frame.indexes.get(dim) if dim in self.frame.variables else None

    def rename(self, names: Mapping[Hashable, Hashable]) -> "Side":
        """With other names for dims and their labels. Coordinates in the way are dropped."""
        if not names:
            return self
        frame = self.frame
        in_the_way = [new for new in names.values() if new in frame.variables and new not in names]
        frame = frame.drop_vars(in_the_way)
        present = {old: new for old, new in names.items() if old in frame.dims or old in frame}
        return replace(self, field=self.field.rename(names), frame=frame.rename(present))

    def take(self, dim: Hashable, positions: Array) -> "Side":
        if len(positions) == self.sizes[dim] and (positions == np.arange(len(positions))).all():
            return self
        frame = self.frame.isel({dim: positions}, missing_dims="ignore")
        return replace(
            self, field=self.field.take(dim, xr.Variable((dim,), positions)), frame=frame
        )

    def gather(self, dim: Hashable, positions: xr.Variable) -> "Side":
        """The values at `positions`, missing at -1, without the coordinates along `dim`."""
        found = positions.values >= 0
        if shared := [d for d in positions.dims if d != dim and d in self.sizes]:
            n = self.sizes[shared[0]]  # each of its labels has positions of its own
            flat = (positions * n + xr.Variable(shared, np.arange(n))).where(positions >= 0, -1)
            return self.flattened([dim, *shared]).gather(dim, flat)
        # Staying near the other positions keeps the chunks that are read few.
        filled = pd.Series(positions.values.ravel()).where(found.ravel()).ffill().bfill().fillna(0)
        valid = filled.to_numpy(np.int64).reshape(positions.shape)
        field = self.field.take(dim, xr.Variable(positions.dims, valid))
        if not found.all():
            field = Derived(blank, (field, Stored(found, positions.dims)))
        return replace(self, field=field, frame=self.frame.drop_dims([dim], errors="ignore"))

    def flattened(self, dims: Sequence[Hashable]) -> "Side":
        """With these dims as one, in C order, under the name of the first."""
        if len(dims) == 1:
            return self
        variable = self.variable().transpose(*dims, ...)
        flat = variable.data.reshape((-1, *variable.shape[len(dims) :]))
        return replace(self, field=Stored(flat, (dims[0], *variable.dims[len(dims) :])))

    def with_coords(self, coords: Mapping[Any, Any]) -> "Side":
        return replace(self, frame=self.frame.assign_coords(coords))

    def variable(self) -> xr.Variable:
        """The values as one array, which is lazy if the field is."""
        field, dims = self.field, tuple(self.sizes)
        if isinstance(field, Stored):
            return xr.Variable(dims, field.gathered({}), dict(self.attrs))
        if not field.is_lazy:
            return xr.Variable(dims, field.read(dims, {}, {}), dict(self.attrs))
        args = [replace(self, field=arg).variable() for arg in field.args]
        variable = xr.apply_ufunc(field.func, *args, dask="parallelized", output_dtypes=[float])
        return xr.Variable(variable.dims, variable.data, dict(self.attrs))
