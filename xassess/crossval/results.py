"""The Dataset of held-out predictions, from the outcomes of the fits."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xassess.crossval.cells import CellRegression, predict_cells
from xassess.crossval.features import Features, Floats, Target, result_on
from xassess.crossval.fits import Fit, Outcome
from xassess.crossval.learners import Parameters, as_array
from xassess.crossval.strategy import ALL, Strategy
from xassess.errors import InputError
from xassess.fields import Array, is_present

_OWN_NAMES = {"obs", "pred", "fold", "probability", "in_sample"}
_OWN_NAMES |= {"model", "strategy", "repeat", "label", "outer_fold"}


def require_free_names(target: Target) -> None:
    # A dim `obs` is common in CF's point data; `model` is in multi-model ensembles.
    if taken := [dim for dim in target.sizes if dim in _OWN_NAMES]:
        raise InputError(
            f"The result has a {taken[0]!r} of its own. Rename the data's dim, as in "
            f"ds.rename({taken[0]}='sample')."
        )


@dataclass(frozen=True, eq=False)
class Results:
    """Variables are built with all of `model`, `strategy` and `repeat`, and lose the idle ones."""

    target: Target
    features: Features | None
    models: Mapping[Hashable, Any]
    strategies: Mapping[Hashable, Strategy]
    outcomes: Mapping[Fit, Outcome]
    grids: Mapping[Hashable, list[Parameters]]

    def dataset(self, ds: xr.Dataset, keys: Iterable[Hashable], in_sample: bool) -> xr.Dataset:
        """The result, with the columns `keys` of `ds` among its coordinates."""
        target = self.target
        variables = {
            "obs": target.observed(),
            "pred": target.predicted(self._stack(self._encoded, False)),
            "fold": _joined([self._labels(s) for s in self.strategies.values()], "strategy"),
        }
        has_probability = any(o.prediction.probability is not None for o in self.outcomes.values())
        if has_probability:
            variables["probability"] = self._stack(self._probability, False)
        if in_sample:
            variables["in_sample"] = target.predicted(self._stack(self._encoded, True))
            if has_probability:
                variables["in_sample_probability"] = self._stack(self._probability, True)
        labels: dict[str, Any] = {
            "model": [] if None in self.models else list(self.models),
            "strategy": [] if None in self.strategies else list(self.strategies),
            "repeat": np.arange(self._repeats) if self._repeats > 1 else [],
        }
        if has_probability:
            labels["label"] = target.labels
        if self.grids:
            variables |= self._chosen()
            labels["outer_fold"] = np.arange(variables["inner_score"].sizes["outer_fold"])
        idle = {dim: 0 for dim, values in labels.items() if not len(values)}
        variables = {
            name: variable.isel(idle, missing_dims="ignore") for name, variable in variables.items()
        }
        cv = result_on(
            ds.set_coords(list(keys)),
            target.sizes,
            variables,
            {target.name, *_OWN_NAMES},
            target.variable.attrs,
        )
        return cv.assign_coords({dim: labels[dim] for dim in labels if dim not in idle})

    @property
    def _repeats(self) -> int:
        return max(len(strategy.samples.partition.labels) for strategy in self.strategies.values())

    def _stack(
        self, part: Callable[[Hashable, Hashable, bool], xr.Variable], whole: bool
    ) -> xr.Variable:
        """Held-out values, or with `whole` those of the fit to all rows."""
        # Cells depend on the dims that a strategy splits, and tuning on its folds.
        has_cells = any(isinstance(model, CellRegression) for model in self.models.values())
        shared = whole and not self.grids and not has_cells
        names = list(self.strategies)[:1] if shared else list(self.strategies)
        rows = [
            _joined([part(model, name, whole) for name in names], "strategy")
            for model in self.models
        ]
        stacked = _joined(rows, "model")
        if shared:
            return stacked.isel(repeat=0, strategy=0)
        return stacked.isel(repeat=0) if whole else stacked

    def _outcomes_of(
        self, model: Hashable, name: Hashable, whole: bool
    ) -> list[tuple[int, Outcome]]:
        """The outcomes of one model and strategy, each with its repeat."""
        if whole:
            name = name if model in self.grids else next(iter(self.strategies))
            return [(0, self.outcomes[Fit(model, name, ALL)])]
        rows = self.strategies[name].rows
        n_folds = rows.partition.n_folds
        return [(s // n_folds, self.outcomes[Fit(model, name, s)]) for s in rows.numbers]

    def _encoded(self, model: Hashable, name: Hashable, whole: bool) -> xr.Variable:
        strategy, repeats = self.strategies[name], 1 if whole else self._repeats
        if isinstance(self.models[model], CellRegression):
            assert self.features is not None
            splits = None if whole else strategy.samples
            found = predict_cells(self.target, self.features, strategy.sizes, splits)
            missing = repeats - found.sizes["repeat"]
            return found.pad(repeat=(0, missing)) if missing else found
        return self.target.spread(self.held_out(model, name, whole), ("repeat",))

    def held_out(self, model: Hashable, name: Hashable, whole: bool = False) -> Floats:
        """(repeat, row), as `Target.encode` gives them."""
        values = np.full((1 if whole else self._repeats, len(self.target.elements)), np.nan)
        for repeat, outcome in self._outcomes_of(model, name, whole):
            values[repeat, outcome.rows] = outcome.prediction.encoded
        return values

    def _probability(self, model: Hashable, name: Hashable, whole: bool) -> xr.Variable:
        shape = 1 if whole else self._repeats, len(self.target.labels), len(self.target.elements)
        values = np.full(shape, np.nan)
        for repeat, outcome in self._outcomes_of(model, name, whole):
            if outcome.prediction.probability is not None:
                values[repeat][:, outcome.rows] = outcome.prediction.probability.T
        return self.target.spread(values, ("repeat", "label")).transpose(..., "label")

    def _labels(self, strategy: Strategy) -> xr.Variable:
        folds = strategy.samples.labels
        folds = np.pad(folds, [(0, self._repeats - len(folds)), (0, 0)], constant_values=-1)
        labels = xr.Variable(
            ("repeat", *strategy.sizes), folds.reshape(-1, *strategy.sizes.values())
        )
        obs = self.target.variable
        has_value = obs.notnull() if obs.chunks else xr.Variable(obs.dims, is_present(obs.values))
        return ((labels + 1) * has_value - 1).transpose("repeat", *obs.dims)

    def _chosen(self) -> dict[str, xr.Variable]:
        dims = ("model", "strategy", "repeat", "outer_fold")
        models, names = list(self.models), list(self.strategies)
        n_folds = {name: self.strategies[name].samples.partition.n_folds for name in names}
        shape = len(models), len(names), self._repeats, max(n_folds.values())
        scores = np.full(shape, np.nan)
        chosen: dict[str, tuple[Array, Array]] = {}
        for fit, outcome in self.outcomes.items():
            if fit.split == ALL:
                continue
            at = (
                models.index(fit.model),
                names.index(fit.strategy),
                *divmod(fit.split, n_folds[fit.strategy]),
            )
            scores[at] = outcome.inner_score
            for parameter, value in outcome.parameters.items():
                if parameter not in chosen:
                    chosen[parameter] = np.empty(shape, object), np.zeros(shape, bool)
                chosen[parameter][0][at], chosen[parameter][1][at] = value, True
        found = {
            f"chosen_{name}": xr.Variable(dims, as_array(values, filled))
            for name, (values, filled) in chosen.items()
        }
        described = {"long_name": "inner score of the chosen parameters; higher is better"}
        return found | {"inner_score": xr.Variable(dims, scores, described)}


def _joined(parts: list[xr.Variable], dim: str) -> xr.Variable:
    if len(parts) == 1:  # without a copy
        return xr.Variable((dim, *parts[0].dims), parts[0].data[None])
    return xr.Variable.concat(parts, dim)
