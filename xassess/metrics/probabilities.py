"""Scores of probabilities p of events and classes, where o is 1 for what happened and else 0."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from xassess.coords.units import conversion
from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics.ensembles import mean_term
from xassess.metrics.metric import (
    LINEAR,
    LOGIT,
    POSITIVE,
    SHARE,
    Dims,
    Family,
    Metric,
    Result,
    one_of,
    ratio,
)
from xassess.statistics.moments import ComomentSums, Fractions
from xassess.statistics.tables import Bins, BinSums
from xassess.statistics.terms import Mean
from xassess.statistics.tile import Operand

MAX_BINS = 100_000
_OUTCOME = Operand("obs", "outcome")


def _edges(given: Iterable[float] | None, argument: str) -> tuple[float, ...] | None:
    if given is None:
        return None
    edges = np.unique(np.asarray(given, float))
    if not 0 < len(edges) <= MAX_BINS or np.isnan(edges).any():
        raise InputError(f"{argument}= takes 1 to {MAX_BINS:,} numbers.")
    return tuple(edges.tolist())


def _bins(bins: int | Sequence[float] | None) -> Bins:
    if isinstance(bins, int | np.integer):
        if not 0 < bins <= MAX_BINS:
            raise InputError(f"bins= takes 1 to {MAX_BINS:,} bins, not {bins}.")
        return Bins(tuple(i / int(bins) for i in range(1, bins)))
    edges = _edges(bins, "bins")
    return Bins(edges and tuple(edge for edge in edges if 0 < edge < 1))


def _dataset(
    name: str,
    state: Bins,
    dims: tuple[str, ...],
    **parts: tuple[str, Callable[[BinSums], Array], tuple[float, float]],
) -> Metric:
    metrics = tuple(
        Metric(
            part,
            long_name,
            formula=formula,
            states=(state,),
            units=0,
            best=None,
            bounds=bounds,
            scale=LOGIT if bounds == SHARE else LINEAR,
            dims=dims,
            cases=attrgetter("weights") if part == "frequency" else None,
        )
        for part, (long_name, formula, bounds) in parts.items()
    )
    return Metric.of_parts(name, metrics)


def _unreliability(sums: BinSums) -> Array:
    gaps = (sums.predicted - sums.events) ** 2 / np.where(sums.weights.real > 0, sums.weights, 1)
    return gaps.sum(axis=0) / sums.weight


def _uncertainty(sums: BinSums) -> Array:
    return sums.events.sum(axis=0) * sums.non_events.sum(axis=0) / sums.weight**2


def _share_from_each_cut(by_bin: Array) -> Array:
    """The share of the weight at or above each cut, then 0 for a cut that nothing reaches."""
    above = np.concatenate([by_bin, 0 * by_bin[:1]])[::-1].cumsum(axis=0)[::-1]
    return ratio(above, above[0])


class ProbabilityScores(Family[Result]):
    """Probabilities and neighbourhoods"""

    def brier(self, dim: Dims = None, *, fair: bool = False) -> Result:
        """mean((p − o)²); for more than two classes, summed over them.

        From 0, the best, to 1, or 2 for classes. `fair=True` takes out the sampling noise of an
        ensemble. Source: Brier 1950; Ferro 2014.
        """
        one_of(fair, (False, True), "fair")
        states = (Mean(Operand("pred", "brier", fair=fair), obs=_OUTCOME),)
        return self._score(
            Metric(
                "brier",
                "fair Brier score" if fair else "Brier score",
                formula=mean_term,
                states=states,
                units=0,
                best=0,
                bounds=POSITIVE,
                variant="fair" if fair else "",
            ),
            dim,
        )

    def brier_decomposition(
        self, dim: Dims = None, *, bins: int | Sequence[float] | None = None
    ) -> Any:
        """The Brier score as `reliability` − `resolution` + `uncertainty`, in given `bins`.

        Each is from 0 to 1. What varies within the bins counts towards the resolution, so the three
        always add up. Source: Murphy 1973; Stephenson, Coelho and Jolliffe 2008.
        """
        metric = _dataset(
            "brier_decomposition",
            _bins(bins),
            (),
            reliability=("reliability part of the Brier score", _unreliability, POSITIVE),
            resolution=(
                "resolution part of the Brier score",
                lambda sums: _unreliability(sums) + _uncertainty(sums) - sums.brier,
                (-1, 1),
            ),
            uncertainty=("uncertainty part of the Brier score", _uncertainty, POSITIVE),
        )
        return self._score(metric, dim)

    def log_loss(self, dim: Dims = None) -> Result:
        """−mean(ln p), with p the probability given to what happened.

        From 0, the best, upwards. It is infinite if that p is ever 0. After `.normal` it is the
        density, ½ ln(2πσ²) + z²/2, which may be negative. Source: Good 1952.
        Also called: ignorance, cross-entropy.
        """
        if self._known.is_density:
            metric = Metric(
                "log_loss",
                "logarithmic loss",
                formula=mean_term,
                states=(Mean(Operand("pred", "log_density")),),
                units=0,
                best=-np.inf,
            )
            return self._score(metric, dim)
        states = (Mean(Operand("pred", "log_loss"), obs=_OUTCOME),)
        return self._score(
            Metric(
                "log_loss",
                "logarithmic loss",
                formula=mean_term,
                states=states,
                units=0,
                best=0,
                bounds=POSITIVE,
            ),
            dim,
        )

    def rps(self, dim: Dims = None, *, fair: bool = False) -> Result:
        """The sum of the Brier scores at each edge between ordered classes.

        From 0, the best, to the number of edges. Source: Epstein 1969; Ferro 2014.
        Also called: ranked probability score.
        """
        name = "fair ranked probability score" if fair else "ranked probability score"
        one_of(fair, (False, True), "fair")
        states = (Mean(Operand("pred", "rps", fair=fair), obs=_OUTCOME),)
        return self._score(
            Metric(
                "rps",
                name,
                formula=mean_term,
                states=states,
                units=0,
                best=0,
                bounds=POSITIVE,
                variant="fair" if fair else "",
            ),
            dim,
        )

    def reliability(self, dim: Dims = None, *, bins: int | Sequence[float] | None = None) -> Any:
        """For each `bin`, the mean `probability`, the observed `frequency` and the `count`.

        It is best where the first two agree. `bins` is a number of equal bins or their edges; by
        default ten, or one for each share that an ensemble can give. Source: Wilks 2019, chapter 9.
        Also called: calibration curve.
        """
        metric = _dataset(
            "reliability",
            _bins(bins),
            ("bin",),
            probability=(
                "mean predicted probability",
                lambda sums: ratio(sums.predicted, sums.weights),
                SHARE,
            ),
            frequency=("observed frequency", lambda sums: ratio(sums.events, sums.weights), SHARE),
            count=(
                "number of pairs",
                lambda sums: np.where(
                    sums.count.real > 0, sums.weights * (sums.count / sums.weight), 0
                ),
                POSITIVE,
            ),
        )
        return self._score(metric, dim)

    def roc(self, dim: Dims = None, *, cuts: Iterable[float] | None = None) -> Any:
        """The `hit_rate` and `false_alarm_rate` of warning from each `cut` of the prediction on.

        Both run from 1 to 0. The cuts are by default an ensemble's shares, or probabilities in
        steps of 0.001; predictions on another scale need their own. Source: Mason 1982.
        """
        metric = _dataset(
            "roc",
            Bins(_edges(cuts, "cuts"), of_probabilities=False),
            ("cut",),
            hit_rate=("hit rate", lambda sums: _share_from_each_cut(sums.events), SHARE),
            false_alarm_rate=(
                "false alarm rate",
                lambda sums: _share_from_each_cut(sums.non_events),
                SHARE,
            ),
        )
        return self._score(metric, dim)

    def fss(
        self,
        window: int | str | Sequence[int] | Sequence[str] | None = None,
        dim: Dims = None,
        *,
        space: Sequence[Hashable] | None = None,
    ) -> Result:
        """1 − Σ(fp − fo)² / (Σfp² + Σfo²), of the shares f of events in square windows.

        From 0 to 1, the best. `window` is their side in cells or a length such as "50 km", or a
        list, which adds that dim. `space` names the grid's two dims, where coordinates do not.
        Windows wrap round the globe. Otherwise only those wholly inside the grid count, and within
        them only valid pairs. Source: Roberts and Lean 2008.
        Also called: fractions skill score.
        """
        windows = np.asarray(window)
        are_cells = windows.dtype.kind in "iu" and (windows >= 1).all()
        are_lengths = windows.dtype.kind == "U" and all(
            (conversion(str(length), "m") or (0,))[0] > 0 for length in windows.ravel()
        )
        if not (are_cells or are_lengths) or windows.ndim > 1 or not windows.size:
            raise InputError(
                "fss needs a window: a number of cells from 1, a length such as '50 km', or a "
                f"list of either, not {window!r}."
            )

        def formula(*views: ComomentSums) -> Array:
            scores = []
            for sums in views:
                worst_mse = sums.var_obs + sums.mean_obs**2 + sums.var_pred + sums.mean_pred**2
                scores.append(1 - ratio(sums.mse, worst_mse))
            return np.stack(np.broadcast_arrays(*scores)) if windows.ndim else scores[0]

        dims = tuple(space) if space else None
        states = tuple(Fractions(size, dims) for size in windows.ravel().tolist())
        variant = "" if windows.ndim else str(window)
        metric = Metric(
            "fss",
            "fractions skill score",
            formula=formula,
            states=states,
            units=0,
            best=1,
            bounds=SHARE,
            scale=LOGIT,
            dims=("window",) if windows.ndim else (),
            labels=tuple(windows.ravel().tolist()),
            variant=variant,
        )
        return self._score(metric, dim)
