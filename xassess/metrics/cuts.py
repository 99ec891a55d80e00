"""Choosing, by a score, where to cut predictions into an event or into ordered classes."""

from dataclasses import replace
from functools import partial

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.metrics.metric import Metric
from xassess.metrics.ranks import in_order
from xassess.statistics.series import Evaluate, Series, SeriesValues
from xassess.statistics.tables import Classes, Confusion, Events
from xassess.statistics.tile import PRED, Operand

_MAX_ROUNDS = 50
_CUTS_AT_ONCE = 2**17
# Scores closer than this are equal, so that rounding does not choose between cuts.
_TIE = 1e-12


def _goodness(metric: Metric, scores: Array) -> Array:
    """Higher is better, and undefined is worst."""
    goodness = scores if metric.best == np.inf else -np.abs(scores - metric.best)
    return np.where(np.isnan(goodness), -np.inf, goodness)


def _score(metric: Metric, state: Events | Classes, cells: Array) -> Array:
    """The metric of tables given as (predicted * observed, ...)."""
    total = cells.sum(axis=0, keepdims=True)
    return metric.formula(state.read(np.concatenate([total, total, cells])))


def _best_threshold(metric: Metric, sign: int, events: Array, scores: Array) -> Evaluate:
    scores, order = in_order(scores)
    scores, events = (np.take_along_axis(array, order, axis=1) for array in (scores, events))

    def evaluate(weights: Array) -> Array:
        weights = np.take_along_axis(weights, order, axis=1)
        below = np.zeros((2, len(scores), scores.shape[1] + 1))
        for observed in (0, 1):
            np.cumsum(np.where(events == observed, weights, 0), axis=1, out=below[observed, :, 1:])
        # A cut lies at the first of equal predictions that have weight.
        is_cut = weights > 0
        lower = np.maximum.accumulate(np.where(is_cut, scores, -np.inf), axis=1)
        is_cut[:, 1:] &= (scores[:, 1:] > lower[:, :-1]) | ~below[:, :, 1:-1].any(axis=0)

        def score_at(lows: Array) -> Array:
            return _score(metric, Events(), np.concatenate([lows, below[:, :, -1:] - lows]))

        # A score takes many temporary arrays, so a long series is scored stretch by stretch.
        goodness, step = np.empty(scores.shape), max(_CUTS_AT_ONCE // len(scores), 1)
        for start in range(0, scores.shape[1], step):
            part = slice(start, min(start + step, scores.shape[1]))
            goodness[:, part] = _goodness(metric, score_at(below[:, :, part]))
        goodness[~is_cut] = -np.inf
        best = goodness.max(axis=1, keepdims=True)
        at = np.arange(len(scores)), np.argmax(goodness >= best - _TIE, axis=1)
        value = score_at(below[:, at[0], at[1], None])[:, 0]
        return np.where(best[:, 0] > -np.inf, [sign * scores[at].astype(np.float64), value], np.nan)

    return evaluate


def _tables(below: Array, cuts: Array) -> Array:
    """The tables of (edge, ...) cuts, given each observed class's weight below every position."""
    ends = np.broadcast_to(below.shape[1] - 1, (1, *cuts.shape[1:]))
    tables = np.diff(below[:, np.concatenate([0 * ends, cuts, ends])], axis=1).swapaxes(0, 1)
    return tables.reshape(-1, *cuts.shape[1:])


def _best_linear_cuts(gains: Array) -> Array:
    """The cuts that collect most, where class k gains `gains[k, stop] - gains[k, start]`."""
    totals = [gains[0] - gains[1]]
    for k in range(1, len(gains) - 1):
        totals.append(np.maximum.accumulate(totals[-1]) + gains[k] - gains[k + 1])
    cuts = [gains.shape[1] - 1]
    for total in reversed(totals):
        cuts.append(int(np.argmax(total[: cuts[-1] + 1])))
    return np.array(cuts[:0:-1])


def _edges_of_series(
    metric: Metric, n: int, classes: Array, scores: Array, weights: Array
) -> Array:
    """Climb by the best cuts for the score's tangent, then by moving one edge at a time.

    The first is Dinkelbach's method, and exact, if the score is a ratio of linear functions.
    """
    values, position = np.unique(scores[weights > 0], return_inverse=True)
    below = np.zeros((n, len(values) + 1))
    np.add.at(below, (classes[weights > 0].astype(int), position + 1), weights[weights > 0])
    below = below.cumsum(axis=1) / max(weights.sum(), 1e-300)

    def score(cuts: Array) -> Array:
        return _score(metric, Classes(n), _tables(below, cuts))

    def candidates(cuts: Array, kind: int) -> Array:
        if kind == 0:
            nudged = _tables(below, cuts)[:, None] + 1e-30j * np.eye(n * n)
            slopes = np.nan_to_num(_score(metric, Classes(n), nudged).imag.reshape(n, n) * 1e30)
            return _best_linear_cuts(
                np.sign(metric.best - score(cuts)) * np.nan_to_num(slopes) @ below
            )[:, None]
        low, high = np.r_[0, cuts, len(values)][[kind - 1, kind + 1]]
        moved = np.repeat(cuts[:, None], high - low + 1, axis=1)
        moved[kind - 1] = np.arange(low, high + 1)
        return moved

    # Start by predicting each class as often as it is observed.
    cuts = np.minimum(np.searchsorted(below.sum(axis=0), below[:-1, -1].cumsum()), len(values))
    for _ in range(_MAX_ROUNDS):
        start = cuts
        for kind in range(n):
            options = np.column_stack([cuts, candidates(cuts, kind)])
            goodness = _goodness(metric, score(options))
            cuts = options[:, np.argmax(goodness >= goodness.max() - _TIE)]
        if (cuts == start).all():
            break
    result = np.r_[np.r_[values, np.inf][cuts], score(cuts)]
    return result + 0 * result[-1] if np.isnan(result[-1]) else result


def _best_edges(metric: Metric, n: int, classes: Array, scores: Array) -> Evaluate:
    def evaluate(weights: Array) -> Array:
        series = zip(classes, scores, weights.astype(np.float64), strict=True)
        return np.transpose([_edges_of_series(metric, n, *arrays) for arrays in series])

    return evaluate


def _chosen(name: str, metric: Metric, state: Series, cut: Metric) -> Metric:
    if (
        not all(isinstance(needed, Confusion) for needed in metric.states)
        or metric.counts
        or not metric.states
    ):
        raise InputError(
            f"{name} needs a score of the confusion table, such as 'pss', not {metric.name!r}."
        )

    def formula(found: SeriesValues) -> Array:
        return found.values[-1]

    score = replace(metric, name="score", formula=formula, states=(state,), dims=(), scale=None)
    return replace(score, name=name, parts=(cut, score))


def best_threshold(metric: Metric, below: bool) -> Metric:
    """With `below`, the prediction is negated, and low values are the events."""
    state = Series(
        partial(_best_threshold, metric, -1 if below else 1),
        (Operand("obs", "event"), Operand("pred", "score")),
        2,
    )

    def formula(found: SeriesValues) -> Array:
        return found.values[0]

    name = f"threshold with the best {metric.long_name}, for pred {'<=' if below else '>='} it"
    cut = Metric(
        "threshold",
        name,
        formula=formula,
        states=(state,),
        units=1,
        best=None,
        scale=None,
    )
    return _chosen("best_threshold", metric, state, cut)


def best_edges(metric: Metric, n_classes: int) -> Metric:
    if metric.dims == ("label",):
        raise InputError(
            f"{metric.name} has one value per class: pass "
            f"xa.catalogue.{metric.name}(average='macro')."
        )
    state = Series(
        partial(_best_edges, metric, n_classes), (Operand("obs", "class"), PRED), n_classes
    )

    def formula(found: SeriesValues) -> Array:
        return found.values[:-1]

    name = f"edges with the best {metric.long_name}"
    cut = Metric(
        "edges",
        name,
        formula=formula,
        states=(state,),
        units=1,
        best=None,
        scale=None,
        dims=("edge",),
    )
    return _chosen("best_edges", metric, state, cut)
