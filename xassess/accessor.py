"""`.assess` on Dataset, DataArray and DataTree."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Unpack

import xarray as xr

from xassess.assessment import Assessment
from xassess.coords.inputs import Predictions, UserData
from xassess.crossval import cross_validate, prediction_intervals
from xassess.crossval.learners import Grids, Scorer
from xassess.crossval.validate import Predictors
from xassess.errors import InputError
from xassess.folds import Folds, Splitter
from xassess.folds.source import Column, Dims, Tabular
from xassess.folds.splitter import no_splitter
from xassess.pairing.options import PairingOptions
from xassess.plans import Plans


@xr.register_datatree_accessor("assess")
@xr.register_dataset_accessor("assess")
@xr.register_dataarray_accessor("assess")
class AssessAccessor(Assessment[Any]):
    """Call it to name the two sides, or use it as the Assessment of those found by name."""

    def __init__(self, obj: xr.Dataset | xr.DataArray) -> None:
        self._obj = obj

    @property
    def _plans(self) -> Plans:
        # xarray caches the accessor while the object may change, so it pairs afresh each time.
        return Plans.of(self._obj, None, None, {})

    def _like(self, plans: Plans) -> Any:
        return Assessment(plans)

    def __call__(
        self,
        pred: Predictions | None = None,
        *,
        obs: UserData | None = None,
        **options: Unpack[PairingOptions],
    ) -> Assessment[Any]:
        """Pair a prediction with observations; see `xassess.assess`."""
        return Assessment(Plans.of(self._obj, pred, obs, options))

    def folds(self, splitter: Splitter, target: Hashable | None = None) -> Folds:
        """The folds that a splitter, such as ``TimeBlocks(5)``, makes of these data.

        With `target`, only the samples where that variable has a value count as valid.
        """
        if not isinstance(splitter, Splitter):
            raise no_splitter(splitter, "folds takes a splitter such as xa.TimeBlocks(5)")
        return splitter.split(self._obj, target)

    def cross_validate(
        self,
        model: Any,
        *,
        target: Hashable,
        features: Predictors | None = None,
        folds: Folds | Splitter | Mapping[Any, Folds | Splitter],
        tune: Grids | None = None,
        inner: Splitter | None = None,
        scoring: str | Scorer | None = None,
        weights: Column | None = None,
        in_sample: bool = False,
        seed: int = 0,
        progress: bool = True,
    ) -> xr.Dataset:
        """Held-out predictions as `obs`, `pred` and `fold`; see `xassess.cross_validate`."""
        return cross_validate(
            self._obj,
            model,
            target=target,
            features=features,
            folds=folds,
            tune=tune,
            inner=inner,
            scoring=scoring,
            weights=weights,
            in_sample=in_sample,
            seed=seed,
            progress=progress,
        )

    def prediction_intervals(
        self,
        model: Any,
        *,
        target: Hashable,
        features: Predictors,
        new: Tabular,
        level: float | Sequence[float] = 0.9,
        folds: Folds | Splitter | None = None,
        tune: Grids | None = None,
        n_resamples: int = 100,
        dim: Dims = None,
        seed: int = 0,
        progress: bool = True,
    ) -> xr.Dataset:
        """`pred`, `se` and `quantiles` for new data; see `xassess.prediction_intervals`."""
        return prediction_intervals(
            self._obj,
            model,
            target=target,
            features=features,
            new=new,
            level=level,
            folds=folds,
            tune=tune,
            n_resamples=n_resamples,
            dim=dim,
            seed=seed,
            progress=progress,
        )

    def __repr__(self) -> str:
        try:
            return super().__repr__()
        except InputError as error:
            return f"<xassess accessor>\n{error}"

    def _repr_html_(self) -> None:
        return None
