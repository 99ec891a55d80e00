"""The target: its rows with a value, and its classes if it has any."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from xassess.coords.labels import factorize
from xassess.crossval.features import plain
from xassess.errors import InputError, examples
from xassess.fields import Array, is_present
from xassess.folds.partition import Numbers
from xassess.folds.samples import numbers_within
from xassess.folds.source import column

Floats = NDArray[np.float64]

_FLAGS = ("flag_values", "flag_meanings")
_MAX_CLASSES = 1_000


class Target:
    """A row is an element that has a value; rows are numbered in C order.

    Predictions travel as floats: numbers, or positions among `labels`, and NaN for none.
    `as_classes=None` leaves the kind to the dtype and the attrs.
    """

    def __init__(self, ds: xr.Dataset, name: Hashable, as_classes: bool | None) -> None:
        if not isinstance(name, Hashable) or name in ds.dims:
            raise InputError("target= must be the name of a variable of the Dataset.")
        given = column(ds, name, "target")
        self.name, self.variable = name, plain(given)
        self.sizes = dict(self.variable.sizes)
        self._order = getattr(given.dtype, "categories", None)
        self._is_ordered = bool(getattr(given.dtype, "ordered", False))
        kind = self.variable.dtype.kind
        if kind not in "biufOU" or not self.sizes:
            raise InputError(
                f"The target {name!r} must be an array of numbers, booleans or text, not of "
                f"{given.dtype} with shape {given.shape}. Convert it."
            )
        marked = kind in "bOU" or self._order is not None or "flag_values" in given.attrs
        self.is_classes = marked if as_classes is None else as_classes

    def load(self) -> None:
        self.variable = self.variable.compute()

    @cached_property
    def elements(self) -> Numbers:
        """The position of each row in the flattened target."""
        return np.flatnonzero(is_present(self.variable.values.ravel()))

    @cached_property
    def values(self) -> Array:
        """The rows as a model is to see them."""
        values = self.variable.values.ravel()[self.elements]
        if values.dtype == object:
            values = pd.Series(values, dtype=object).infer_objects().to_numpy()
        if values.dtype.kind in "OU":
            if not self.is_classes:
                raise InputError(
                    f"The target {self.name!r} holds text such as {str(values[0])!r}. Use a "
                    "classifier, or convert it to numbers."
                )
            codes, labels = factorize(
                values.astype(str), f"The target {self.name!r}" if self._order is None else None
            )
            return np.asarray(labels).astype(str)[codes]
        if values.dtype.kind == "f" and np.isinf(values).any():
            raise InputError(
                f"The target {self.name!r} holds infinity, which no model can fit. Make it "
                "missing, with .where(np.isfinite(...))."
            )
        if not self.is_classes:
            return values if values.dtype.kind == "f" else values.astype(np.float64)
        if values.dtype.kind == "f" and (values != values.round()).any():
            raise InputError(
                f"The target {self.name!r} holds fractions, which are no classes. Use a regressor, "
                "or make classes of it first."
            )
        return values if values.dtype == bool else values.astype(np.int64)

    @cached_property
    def labels(self) -> Array:
        """The classes that occur, sorted, or in the order of a categorical."""
        labels = np.unique(self.values)
        if len(labels) > _MAX_CLASSES:
            raise InputError(
                f"The target {self.name!r} has {len(labels):,} classes, and may have "
                f"{_MAX_CLASSES:,}. Use a regressor."
            )
        if self._order is not None:
            order = pd.Index(self._categories(labels))
            return labels[np.argsort(order.get_indexer(pd.Index(labels)), kind="stable")]
        return labels

    def _categories(self, labels: Array) -> Array:
        """All classes of a categorical, spelt as the labels are: intervals become text."""
        return np.asarray(self._order, object).astype(labels.dtype.type)

    @property
    def _flags(self) -> dict[Hashable, Any]:
        """The attrs that mark classes and state their order, which a dtype does in 1-D only."""
        labels, stated = self.labels, self.variable.attrs
        if "flag_values" in stated and np.isin(labels, stated["flag_values"]).all():
            return {key: stated[key] for key in _FLAGS if key in stated}
        flags = self._categories(labels) if self._is_ordered else np.sort(labels)
        if labels.dtype.kind == "U":
            return {"flag_values": flags.tolist()} if self._is_ordered and len(flags) > 1 else {}
        flags = np.array([False, True]) if labels.dtype == bool else flags
        return {"flag_values": flags.astype(float), "flag_meanings": " ".join(map(str, flags))}

    def encode(self, predicted: ArrayLike) -> Floats:
        """A model's output as floats."""
        predicted = np.asarray(predicted)
        if not self.is_classes:
            return predicted.astype(np.float64)
        given = is_present(predicted)
        codes, known = np.full(predicted.shape, np.nan), self.labels
        found = predicted[given].astype(str if known.dtype.kind == "U" else np.float64)
        known = known if known.dtype.kind == "U" else known.astype(np.float64)
        order = np.argsort(known)
        position = order[np.minimum(np.searchsorted(known, found, sorter=order), len(known) - 1)]
        if (unknown := known[position] != found).any():
            raise InputError(
                f"It predicted {examples(found[unknown])}, but the classes of {self.name!r} are "
                f"{examples(self.labels, 8)}. To predict numbers, make the target a plain float, "
                "without attrs['flag_values']."
            )
        codes[given] = position
        return codes

    def positions(self, sizes: dict[Hashable, int]) -> Numbers:
        """For each row, its position in C order over some of the target's dims."""
        return numbers_within(sizes, self.sizes)[self.elements]

    def only(self, rows: Numbers) -> xr.Variable:
        """The target as floats that are missing outside these rows."""
        values = np.full(len(self.elements), np.nan)
        kept = self.values[rows]
        values[rows] = self.encode(kept) if kept.dtype.kind == "U" else kept
        return self.spread(values, ())

    def spread(self, values: Array, leading: tuple[str, ...]) -> xr.Variable:
        """Floats whose last axis runs over the rows, in the target's shape."""
        whole = np.full((*values.shape[:-1], self.variable.size), np.nan)
        whole[..., self.elements] = values
        shape = (*values.shape[:-1], *self.variable.shape)
        return xr.Variable((*leading, *self.sizes), whole.reshape(shape))

    def observed(self) -> xr.Variable:
        """The target as the result holds it."""
        variable = self.variable
        if self.is_classes and variable.dtype != bool:
            return self.predicted(self.spread(self.encode(self.values), ()))
        if variable.dtype == object:
            variable = self.spread(self.values, ())
        data = (
            variable.data.astype(float)
            if not self.is_classes and variable.dtype == bool
            else variable.data
        )
        # A copy, so that editing the result leaves the user's array alone.
        return xr.Variable(variable.dims, data.copy(), self._described)

    def predicted(self, encoded: xr.Variable) -> xr.Variable:
        """Encoded predictions as the result holds them."""
        if not self.is_classes:
            return xr.Variable(encoded.dims, encoded.data, self._described)
        labels, attrs = self.labels, self._described | self._flags
        codes = np.nan_to_num(encoded.values, nan=-1).astype(np.intp)
        if labels.dtype.kind == "U":
            return xr.Variable(encoded.dims, np.append(labels, "")[codes], attrs)
        return xr.Variable(encoded.dims, np.append(labels.astype(float), np.nan)[codes], attrs)

    @property
    def _described(self) -> dict[Hashable, Any]:
        kept = ("long_name", "standard_name", "units", "crs", "cell_measures", "GRIB_stepType")
        return {key: value for key, value in self.variable.attrs.items() if key in kept}
