"""Classes cut at each side's own climatological quantiles, such as its terciles."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from xassess.engine.anomalies import Climate, is_plain_baseline
from xassess.engine.job import Formulas, Job
from xassess.engine.running import per_value, run
from xassess.errors import InputError
from xassess.fields import Array, Field, MappedArray, blank, is_present, stack
from xassess.metrics.metric import Metric
from xassess.pairing.models import on_common_pairs
from xassess.pairing.pair import Pair
from xassess.pairing.side import Side
from xassess.statistics.labels import number_bins
from xassess.statistics.series import Evaluate, Series
from xassess.statistics.tile import OBS, PRED

_EDGE = "__own_edge__"


@dataclass(frozen=True)
class OwnQuantiles:
    levels: tuple[float, ...]
    climate: Climate


def is_climatology(side: Side) -> bool:
    return "climatology" in str(side.attrs.get("baseline"))


def _require_plain_climatology(side: Side) -> None:
    """Its values are not read, so a forecast that has only kept its attrs must not pass for one."""
    if not is_plain_baseline(side):
        raise InputError(
            f"{side.label} was computed from a climatology or joined to one, and could be one or a "
            "forecast. For a forecast, delete its attrs['baseline']. Pass a climatology as "
            "xa.climatology gives it, and several models as a dict."
        )


def _quantiles(levels: tuple[float, ...], obs: Array, values: Array) -> Evaluate:
    def evaluate(weights: Array) -> Array:
        """The edges, as NumPy's default but quicker with gaps, then whether ties hold each."""
        ordered, n = np.sort(blank(values, weights > 0), axis=1), np.count_nonzero(weights, axis=1)
        place = np.multiply.outer(levels, np.maximum(n - 1, 0))
        low, high = (
            ordered[np.arange(len(n)), rounded(place).astype(int)]
            for rounded in (np.floor, np.ceil)
        )
        edges = low + place % 1 * (high.astype(np.float64) - low)
        # Ties hold an edge in place if they outnumber the ranks that chance would move it by.
        ties = np.array([np.count_nonzero(ordered == edge[:, None], axis=1) for edge in edges])
        by_chance = 2 * np.sqrt(np.multiply.outer([p * (1 - p) for p in levels], n))
        # The least value, such as no rain, stays in the lowest class however often it occurs.
        edges = np.where(edges == ordered[:, 0], np.nextafter(edges, np.inf), edges)
        return np.concatenate([edges, ties > np.maximum(by_chance, 2)])

    return evaluate


def _binned(values: Array, *edges: Array) -> Array:
    return number_bins(values, np.stack(np.broadcast_arrays(*edges)))


def _is_below(edge: int, classes: Array) -> Array:
    return blank(classes <= edge, classes == classes)


def _shares_below(levels: tuple[float, ...], observed: Array, is_tied: Array) -> Array:
    """Without ties the quantile fixes the share, and other years only mirror the one left out."""
    shares = np.where(is_tied == 1, observed, np.reshape(levels, (-1,) + (1,) * (is_tied.ndim - 1)))
    return np.maximum.accumulate(shares, axis=0)


def _class_shares(below: Array) -> Array:
    return np.diff(below, axis=0, prepend=0, append=1)


def _likeliest(shares: Array, climatology: Array) -> Array:
    # Rounding must not decide between equal shares.
    return blank(np.argmax(shares.round(9), axis=0).astype(np.float32), is_present(climatology))


def _sampling_noise(by_class: bool, below: Array, is_tied: Array, count: Array) -> Array:
    """The summed variances of the shares below each edge, or of the classes' shares."""
    scale = is_tied / np.maximum(count - 1, 1)
    variances = (below * (1 - below) * scale).sum(axis=0)
    if not by_class:
        return variances
    covariances = (below[:-1] * (1 - below[1:]) * scale[1:] * is_tied[:-1]).sum(axis=0)
    return 2 * (variances - covariances)


@dataclass(frozen=True)
class ClimateShares:
    """What a climatology predicts: the shares of the observed classes in the other years."""

    #: The share below each edge, along a first axis.
    below: Field
    is_tied: Field
    count: Field

    @classmethod
    def of(
        cls, quantiles: OwnQuantiles, pair: Pair, classes: Field, is_tied: Sequence[Field]
    ) -> "ClimateShares":
        edges = range(len(quantiles.levels))
        below = stack([MappedArray(partial(_is_below, k), (classes,)) for k in edges], _EDGE)
        observed, count, _ = quantiles.climate.other_years(pair, below, where=classes)
        ties = stack(is_tied, _EDGE)
        shares = MappedArray(partial(_shares_below, quantiles.levels), (observed, ties), (_EDGE,))
        return cls(shares, ties, count)

    @property
    def shares(self) -> Field:
        """Of each class, along a first axis."""
        return MappedArray(_class_shares, (self.below,))

    def sampling_noise(self, by_class: bool) -> Field:
        """What the few other years add to the RPS on average, or `by_class` to the Brier score."""
        fields = self.below, self.is_tied, self.count
        return MappedArray(partial(_sampling_noise, by_class), fields, (_EDGE,))


def cut_at_own_quantiles(
    quantiles: OwnQuantiles,
    pair: Pair,
    sides: Sequence[Side],
    singles: Sequence[Side],
    member: Hashable,
) -> tuple[list[Side], ClimateShares | None]:
    """Each side as class numbers, and the shares that a climatology among them stands for.

    An ensemble's quantiles pool its members.
    """
    climate, n = quantiles.climate, len(quantiles.levels)
    on_pairs = on_common_pairs(*(side.field for side in singles))
    # Here the members are a dim of the job, while each side's mean still takes them whole.
    common = on_pairs.rename({member: "__members__"})
    state = Series(partial(_quantiles, quantiles.levels), n_values=2 * n)
    metrics = tuple(
        Metric(str(i), "", formula=lambda s, i=i: s.values[i], states=(state,), units=1, best=None)
        for i in range(2 * n)
    )
    formulas = Formulas(metrics, tuple(codes.n for codes in climate.codes), n + 1)

    def edges_and_ties(side: Side) -> tuple[list[Field], list[Field]]:
        operands = {OBS: common, PRED: side.field}
        reduced = (*climate.along, member) if member in side.sizes else climate.along
        job = Job(
            climate.sizes(*operands.values()), reduced, operands, climate.codes, (state,), formulas
        )
        fields = [per_value(job, result) for result in run(job)]
        return fields[:n], fields[n:]

    edges, is_tied = edges_and_ties(sides[0])
    fields, shares = [MappedArray(_binned, (sides[0].field, *edges))], None
    for side, single in zip(sides[1:], singles[1:], strict=True):
        if is_climatology(side):
            _require_plain_climatology(side)
            # Its values correlate negatively with the year left out, so use observed shares.
            observed = MappedArray(_binned, (on_pairs, *edges))
            shares = shares or ClimateShares.of(quantiles, pair, observed, is_tied)
            fields.append(MappedArray(_likeliest, (shares.shares, single.field)))
        else:
            fields.append(MappedArray(_binned, (side.field, *edges_and_ties(side)[0])))
    flags: dict[Hashable, Array] = {"flag_values": np.arange(n + 1)}
    return [
        replace(side, field=field, dtype=np.dtype(np.float32), attrs={**side.attrs, **flags})
        for side, field in zip(sides, fields, strict=True)
    ], shares
