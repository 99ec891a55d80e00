"""Samples as points among their standardised features, in place of their positions on the map."""

from collections.abc import Hashable, Sequence
from math import ceil, prod

import numpy as np
import xarray as xr

from xassess.coords.inputs import as_labelled
from xassess.errors import InputError, examples
from xassess.fields import Array
from xassess.folds.areas import Area
from xassess.folds.partition import Numbers
from xassess.folds.places import Located
from xassess.folds.samples import Samples, flatten
from xassess.folds.source import Source, column
from xassess.geo.distance import Points, some_of
from xassess.geo.rasters import by_band

_TARGETS, _MAX_CELLS = 5_000, 250_000


def check_features(features: object, **of_places: object) -> None:
    if features is None:
        return
    is_list = isinstance(features, list | tuple) and len(features) > 0
    if not is_list or not all(isinstance(name, Hashable) for name in features):  # type: ignore[attr-defined]
        raise InputError("features= lists the predictors' names, such as ['slope', 'elevation'].")
    if given := [name for name, value in of_places.items() if value is not None]:
        raise InputError(f"{given[0]}= is about places, and features= takes their place: give one.")


def _numbers(columns: Sequence[xr.Variable], names: Sequence[Hashable], sizes: dict) -> Array:
    if text := [
        n for n, values in zip(names, columns, strict=True) if values.dtype.kind not in "biuf"
    ]:
        raise InputError(
            f"Distances need numbers, and {examples(text)} holds none. Leave it out of the "
            "splitter's features=, or make 0/1 columns of it with pd.get_dummies."
        )
    together = xr.Dataset(dict(enumerate(columns))).compute()
    return np.column_stack([flatten(v, sizes) for v in together.variables.values()]).astype(float)


class FeatureSpace(Located):
    """Each feature is centred and scaled by the samples that have a value."""

    def __init__(self, source: Source, features: Sequence[Hashable]) -> None:
        self.features, self.names = list(features), f"the features {examples(features)}"
        columns = [column(source.obj, name, "features") for name in self.features]
        self.samples = Samples.along(source, [dim for values in columns for dim in values.dims])
        table = _numbers(columns, self.features, dict(self.samples.sizes))
        self.known = np.asarray(np.isfinite(table).all(axis=1))
        if not self.valid.any():
            raise InputError(
                f"No sample with a value has all of {self.names}. Leave out the emptiest."
            )
        used = table[self.known][self.valid]
        self.centre, spread = used.mean(axis=0), used.std(axis=0)
        # A feature that does not vary tells no samples apart.
        self.scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        self.points = Points((table[self.known] - self.centre) * self.scale, geographic=False)

    @property
    def distance_attrs(self) -> dict[str, str]:
        return {}

    def sites(self) -> tuple[Numbers, Numbers]:
        rows = self.points.cartesian[self.valid]
        return self._in_order(*np.unique(rows, axis=0, return_index=True, return_inverse=True)[1:])

    def targets(self, area: Area) -> Points:
        """Some thousands of the area's cells or rows that have all features."""
        labelled = as_labelled(area)
        if not isinstance(labelled, xr.Dataset | xr.DataArray):
            raise InputError("With features=, area= is a raster or a table that holds them.")
        ds = by_band(labelled)
        columns = [column(ds, name, "features in area") for name in self.features]
        sizes = {dim: n for values in columns for dim, n in values.sizes.items()}
        step = ceil((prod(sizes.values()) / _MAX_CELLS) ** (1 / max(len(sizes), 1)))
        columns = [v.isel(dict.fromkeys(v.dims, slice(None, None, step))) for v in columns]
        table = _numbers(columns, self.features, {d: ceil(n / step) for d, n in sizes.items()})
        table = table[np.isfinite(table).all(axis=1)]
        if not len(table):
            raise InputError(f"No part of area= has all of {self.names}.")
        table = table[some_of(len(table), _TARGETS, np.random.default_rng(0))]
        return Points((table - self.centre) * self.scale, geographic=False)
