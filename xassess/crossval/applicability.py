"""Where new data resemble the training data enough for a cross-validated score to hold."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from xassess.crossval.features import (
    Features,
    Floats,
    Sizes,
    as_dataset,
    as_new_data,
    feature_names,
    result_on,
)
from xassess.errors import InputError, examples
from xassess.fields import Array, is_present
from xassess.folds.distances import to_training
from xassess.folds.folds import Folds, rows_of
from xassess.folds.partition import RowSplits
from xassess.folds.samples import flatten, numbers_within
from xassess.folds.source import Source, Tabular, column
from xassess.folds.splitter import Splitter, make_folds, no_splitter
from xassess.geo.distance import Points, some_of

_MAX_PAIRED = 10_000
_MAX_CATEGORIES = 1_000


@dataclass(frozen=True, eq=False)
class _Space:
    """Standardised, weighted features, in which the mean distance between training rows is 1."""

    classes: dict[Hashable, pd.Index]
    centre: Floats
    scale: Floats
    training: Points


@dataclass(frozen=True, eq=False)
class Applicable:
    """The training rows in their space, and how far from them the held-out ones were."""

    names: list[Hashable]
    space: _Space
    threshold: float

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        trained: Features,
        importance: Mapping[Hashable, float],
        splits: RowSplits | None,
    ) -> "Applicable":
        """`splits` are over the table's rows. Without them, each row is left out in turn."""
        table = table[[*importance]]
        complete = table.replace([np.inf, -np.inf], np.nan).notna().all(axis=1).to_numpy()
        if complete.sum() < 2:
            raise InputError(
                "Fewer than 2 training rows have all features. Drop the emptiest feature."
            )
        space = _space(table[complete], trained, importance)
        if splits is None:
            held_out = space.training.neighbours(space.training, 2)[0][:, 1]
        else:
            held_out = to_training(space.training, splits.take(np.flatnonzero(complete)))
        if not len(held_out := held_out[~np.isnan(held_out)]):
            raise InputError(
                "The folds test no training row that has all features. Build new folds."
            )
        lower, upper = np.quantile(held_out, [0.25, 0.75])
        return cls([*importance], space, min(upper + 1.5 * (upper - lower), held_out.max()))

    def dissimilarity(self, table: pd.DataFrame) -> Floats:
        space = self.space
        columns = (_columns(table[self.names], space.classes) - space.centre) * space.scale
        finite = np.isfinite(columns).all(axis=1)
        index = np.where(np.isnan(columns).any(axis=1), np.nan, np.inf)
        index[finite] = space.training.nearest(Points(columns[finite], geographic=False))[0]
        return index

    def variables(self, index: xr.Variable) -> dict[str, xr.Variable]:
        described = {"long_name": "dissimilarity index", "units": "1"}
        inside = {"long_name": "area of applicability", "threshold": self.threshold}
        return {
            "dissimilarity": xr.Variable(index.dims, index.data, described),
            "inside": xr.Variable(index.dims, index.data <= self.threshold, inside),
        }


def applicability(
    train: Tabular,
    new: Tabular,
    *,
    features: Sequence[Hashable],
    folds: Folds | Splitter | None = None,
    weights: Mapping[Hashable, float] | Sequence[float] | None = None,
    target: Hashable | None = None,
) -> xr.Dataset:
    """The area of applicability (Meyer and Pebesma, 2021).

    Parameters
    ----------
    train, new
        Datasets or DataFrames. The result is on the dims of `new`, and lazy if that is chunked.
    features
        The predictors. Text, categoricals and CF flags become 0/1 columns. All columns are
        standardised by their training mean and standard deviation.
    folds
        Those of the cross-validation whose score is to hold. By default leave-one-out.
    weights
        The importance of each feature, by name or in order. By default 1.
    target
        Training rows that lack this variable are left out, as are those that lack a feature.

    Returns
    -------
    `dissimilarity` is the distance to the nearest training row over the mean distance between
    training rows, and missing where a feature is. `threshold` is the upper whisker of the training
    rows' own values when held out. `inside` is true where the first is at most the second.
    """
    train, new = as_dataset(train, "train"), as_new_data(new)
    importance = _importance(feature_names(features), weights)
    trained, asked = (
        Features.of(train, [*importance]),
        Features.of(new, [*importance], "features in new"),
    )
    asked.require_same_units(trained)
    response = None if target is None else column(train, target, "target")
    sizes = trained.sizes if response is None else dict(response.sizes)
    trained.require_within(sizes)
    rows = np.arange(np.prod(list(sizes.values()), dtype=int))
    rows = rows if response is None else rows[is_present(flatten(response, sizes))]
    splits = None if folds is None else _splits(folds, Source(train, response), sizes).take(rows)
    found = Applicable.of(trained.table(sizes, rows), trained, importance, splits)
    variables = found.variables(asked.map(Applicable.dissimilarity, found, 1)[0])
    described = {"long_name": "largest dissimilarity inside", "units": "1"}
    variables["threshold"] = xr.Variable((), found.threshold, described)
    return result_on(new, asked.sizes, variables)


def _importance(
    names: list[Hashable], weights: Mapping[Hashable, float] | Sequence[float] | None
) -> dict[Hashable, float]:
    """The weights of the features that have any."""
    if isinstance(weights, Mapping | pd.Series):
        if unknown := [name for name in dict(weights) if name not in names]:
            raise InputError(f"weights= names {examples(unknown)}, which features= does not.")
        weights = [weights.get(name, 1) for name in names]
    values = np.ones(len(names)) if weights is None else np.asarray(weights, float)
    if (
        values.shape != (len(names),)
        or not (np.isfinite(values) & (values >= 0)).all()
        or not values.any()
    ):
        raise InputError(
            f"weights= needs a finite number for each of the {len(names)} features, none negative "
            "and not all 0. Set negative importances to 0."
        )
    return {name: value for name, value in zip(names, values.tolist(), strict=True) if value}


def _space(table: pd.DataFrame, trained: Features, importance: Mapping[Hashable, float]) -> _Space:
    from scipy.spatial.distance import cdist

    classes = {
        name: pd.Index(np.asarray(table[name].unique()))
        for name, variable in trained.variables.items()
        if name in importance
        and (
            variable.dtype.kind in "OU"
            or name in trained.categories
            or "flag_values" in variable.attrs
        )
    }
    if many := [name for name, labels in classes.items() if len(labels) > _MAX_CATEGORIES]:
        raise InputError(
            f"{examples(many)} has over {_MAX_CATEGORIES:,} categories. Remove it from features=."
        )
    if constant := [name for name in table if table[name].nunique() < 2]:
        raise InputError(
            f"{examples(constant, 8)}: the same in all training rows, so there is no scale to "
            "measure a difference by. Remove it from features=."
        )
    columns = _columns(table, classes)
    widths = [len(classes[name]) if name in classes else 1 for name in table]
    centre = columns.mean(axis=0)
    scale = np.repeat(list(importance.values()), widths) / columns.std(axis=0, ddof=1)
    columns = (columns - centre) * scale
    # A sample is enough for the mean distance, which scales the index and the threshold alike.
    some = columns[some_of(len(columns), _MAX_PAIRED, np.random.default_rng(0))]
    total = 0.0
    for start in range(0, len(some), 256):
        distances = cdist(some[start : start + 256], some[start:])
        total += distances.sum() - distances[:, :256].sum() / 2
    mean = total / (len(some) * (len(some) - 1) / 2)
    return _Space(classes, centre, scale / mean, Points(columns / mean, geographic=False))


def _columns(table: pd.DataFrame, classes: Mapping[Hashable, pd.Index]) -> Floats:
    columns: list[Array] = []
    for name, series in table.items():
        values = series.to_numpy()
        if name in classes:
            code = classes[name].get_indexer(values)
            if (
                (code < 0).all()
                and series.notna().any()
                and _is_text(values) != _is_text(classes[name])
            ):
                raise InputError(f"{name!r} is text in only one of train and new. Convert one.")
            ones = code[:, None] == np.arange(len(classes[name]))
            columns.append(np.where(series.isna().to_numpy()[:, None], np.nan, ones))
        elif values.dtype.kind in "mM":
            zero = np.zeros((), values.dtype)
            columns.append((values - zero) / np.timedelta64(1, "D"))
        elif _is_text(values):
            raise InputError(f"{name!r} holds numbers in train and text in new. Convert one.")
        else:
            columns.append(values.astype(np.float64))
    # Column by column in memory, where sums and tests across the columns are quick.
    return np.vstack([block.T for block in columns]).T


def _is_text(values: Array | pd.Index) -> bool:
    return pd.api.types.infer_dtype(values, skipna=True) == "string"


def _splits(folds: Folds | Splitter, source: Source, sizes: Sizes) -> RowSplits:
    if isinstance(folds, Splitter):
        folds = make_folds(folds, source)
    if not isinstance(folds, Folds):
        raise no_splitter(folds, "folds= takes Folds or a splitter")
    split, samples = rows_of(folds, source.obj)
    if not split.keys() <= sizes.keys():
        raise InputError(
            f"The folds split {examples(split)}, but the features lie along {examples(sizes)}. "
            "Name the response with target=."
        )
    return samples.take(numbers_within(split, sizes))
