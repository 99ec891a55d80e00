"""Running a reduction through the bootstrap, and labelling what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xassess.engine.formulas import Formulas
from xassess.engine.reduction import Reduction
from xassess.engine.results import Labeller
from xassess.engine.running import run
from xassess.errors import InputError
from xassess.inference.draws import Draws
from xassess.inference.intervals import STATS, Intervals, Replicates, is_symmetric
from xassess.inference.resampled import MOST_HALVES, Resampled
from xassess.inference.settings import FEWEST_FOR_BLOCKS, MOST_UNITS, STUDENT_T, Bootstrap
from xassess.inference.units import Units, find_units
from xassess.metrics.metric import Metric
from xassess.states.series import Series
from xassess.states.terms import Extremes


def _resampled(metric: Metric, n_runs: int, draws: Draws | None) -> Metric:
    states = [s for s in metric.states if isinstance(s, Series)]
    own = (Resampled(s.prepare, s.of, 1, s.influence, n_runs, draws, side=s.side) for s in states)
    return replace(metric, states=tuple(own))


class Bootstrapped:
    """One reduction's units and draw, for any finish."""

    def __init__(
        self, reduction: Reduction, metrics: Sequence[Metric], settings: Bootstrap, repeats: int = 1
    ) -> None:
        series = [
            state for metric in metrics for state in metric.states if isinstance(state, Series)
        ]
        if any(
            metric.scale is None and not isinstance(metric.states[0], Extremes)
            for metric in metrics
        ):
            raise InputError(
                "Tests and chosen cuts have no interval: ask for them without .bootstrap."
            )
        most = MOST_HALVES - 1 if any(state.influence is None for state in series) else MOST_UNITS
        self.units: Units = find_units(reduction, settings, most)
        self.reduction, self.settings, self.repeats = self.units.runs.reduction, settings, repeats
        self.formulas = self.reduction.formulas(metrics)
        self.draws = Draws(
            settings.n_resamples, settings.seed, self.units.is_serial, self.units.strata
        )

    def attrs(self, metric: Metric, of_limits: bool = True) -> dict[str, Any]:
        settings, n_runs = self.settings, self.units.runs.n
        method = "studentized" if settings.is_studentized else settings.method
        takes_t = n_runs < FEWEST_FOR_BLOCKS or is_symmetric(metric)
        return {
            "bootstrap_method": STUDENT_T
            if of_limits and settings.is_studentized and takes_t
            else method,
            "bootstrap_blocks": self.units.description,
            "bootstrap_runs": n_runs,
            "n_resamples": settings.n_resamples,
            "confidence": settings.confidence,
            "seed": settings.seed,
        }

    def _run(self, finish_of: Callable[..., Any], with_replicates: bool) -> list[Any]:
        """Metrics on sums share one job, whose slots are runs; those on whole series another."""
        runs, metrics = self.units.runs, self.formulas.metrics
        results: dict[str, Any] = {}
        on_series = [any(state.needs_series for state in metric.states) for metric in metrics]
        if not any(
            metric.states for metric, flag in zip(metrics, on_series, strict=True) if not flag
        ):
            on_series = [True] * len(metrics)
        for whole in set(on_series):
            own = [metric for metric, flag in zip(metrics, on_series, strict=True) if flag == whole]
            if whole:
                own = [_resampled(m, runs.n, self.draws if with_replicates else None) for m in own]
            formulas: Formulas = replace(self.formulas, metrics=tuple(own))
            finish = finish_of(formulas, self.draws, runs.n, runs.seasons, self.repeats)
            job = self.reduction.job(
                formulas.states, finish, None if whole else runs.codes, run=runs.numbers
            )
            results.update(zip((metric.name for metric in own), run(job), strict=True))
        return [results[metric.name] for metric in metrics]

    def intervals(self, null: float | None = None) -> list[Any]:
        settings = self.settings
        finish = partial(
            Intervals, method=settings.method, confidence=settings.confidence, null=null
        )
        return self._run(finish, not settings.is_studentized)

    def replicates(self) -> list[Any]:
        return self._run(Replicates, True)

    def dataset(self, results: Sequence[Any], dim: str, labels: Any) -> xr.Dataset:
        labeller, metrics = Labeller(self.reduction), self.formulas.metrics
        variables = {
            metric.name: labeller.variable(
                values,
                labeller.attrs(metric) | self.attrs(metric, dim == "stat"),
                (dim, *metric.dims),
            )
            for metric, values in zip(metrics, results, strict=True)
        }
        return labeller.dataset(variables, labeller.labels(metrics) | {dim: labels})


def score_with_intervals(
    reduction: Reduction, metrics: list[Metric], settings: Bootstrap
) -> xr.Dataset:
    bootstrapped = Bootstrapped(reduction, metrics, settings)
    return bootstrapped.dataset(bootstrapped.intervals(), "stat", list(STATS))


def score_replicates(
    reduction: Reduction, metrics: list[Metric], settings: Bootstrap
) -> xr.Dataset:
    bootstrapped = Bootstrapped(reduction, metrics, settings)
    return bootstrapped.dataset(
        bootstrapped.replicates(), "replicate", np.arange(settings.n_resamples)
    )
