"""Predictions that are distributions (members, probabilities, quantiles), and each case's score."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Literal

import numpy as np
import xarray as xr

from xassess.coords.axes import MEMBER_NAMES, is_member
from xassess.coords.directions import mean_direction
from xassess.coords.labels import as_label
from xassess.engine import normal
from xassess.engine.anomalies import is_left_out_climatology
from xassess.engine.classes import EDGE, LABEL, against_edges
from xassess.engine.terciles import ClimateShares
from xassess.engine.thresholds import Event
from xassess.errors import InputError, examples
from xassess.fields import Array, Field, MappedArray, SourceArray, blank, with_room_for_gaps
from xassess.pairing.operands import conform
from xassess.pairing.pair import MODEL
from xassess.pairing.side import Side
from xassess.statistics import cases

if TYPE_CHECKING:
    from xassess.engine.plan import Plan

QUANTILE = "quantile"
_OF_CLASSES: dict[str, Callable[..., Array]] = {
    "brier": cases.brier,
    "log_loss": cases.log_loss,
    "rps": cases.rps,
}
_ANY_CASE = SourceArray(np.zeros(()), ())


def _coverage(low: float, high: float, obs: Array, lower: Array, upper: Array) -> Array:
    return blank((lower <= obs) & (obs <= upper), (lower == lower) & (upper == upper))


def _arranged(positions: Sequence[int], shares: Array) -> Array:
    """In the classes' order; one that has no probability, at -1, gets 0."""
    return np.concatenate([shares, 0 * shares[:1]])[list(positions)]


def _clipped(values: Array, low: Array, high: Array) -> Array:
    dtype = np.result_type(values.dtype, np.float32)
    return np.clip(values, low.astype(dtype), high.astype(dtype))


def _mean_of_two(first: Array, second: Array) -> Array:
    return (first + second) / 2


def _half_way(first: Field, second: Field) -> Field:
    return MappedArray(_mean_of_two, (first, second))


def _square_error(obs: Array, pred: Array) -> Array:
    return np.subtract(pred, obs, dtype=np.float64) ** 2


def _no_and_yes(share: Array) -> Array:
    return np.stack([1 - share, share])


def _share_of(chosen: Sequence[int], shares: Array) -> Array:
    return shares[list(chosen)].sum(axis=0) + 0 * shares[0]


class Distribution:
    """One prediction, with its members if it has any, against observations."""

    def __init__(
        self,
        plan: "Plan",
        side: Side,
        obs: Side,
        sides: Sequence[Side],
        climate: ClimateShares | None = None,
    ) -> None:
        """`climate` is what the side stands for, if it is a climatology cut at quantiles."""
        self.plan, self.side, self.obs, self.sides = plan, side, obs, sides
        self.climate = climate
        self.event = plan.event or Event()

    def _of_members(self, func: Callable[..., Array], *fields: Field) -> MappedArray:
        return MappedArray(func, fields, (self.plan.member,))

    def _require_ensemble(self, what: str) -> None:
        if self.plan.member is None:
            dim = next(filter(is_member, self.side.sizes), "member")
            raise InputError(
                f"{what} needs an ensemble: name the dim of its members with .ensemble({dim!r})."
            )

    @property
    def _shares_its_mean(self) -> bool:
        """Whether it is a climatology whose members make up the mean of the anomalies.

        About half of what the fair form forgives is the error of that mean, which the models bear.
        """
        anomalies = self.plan.anomalies
        has_own_means = anomalies is not None and anomalies.climate is not None
        return has_own_means and is_left_out_climatology(self.side)

    @property
    def _sd(self) -> Field | None:
        """Of a normal prediction. A baseline that is none of the models has no spread."""
        plan = self.plan
        if plan.normal is None:
            return None
        if plan.baseline is not None and self.side is self.sides[-1]:
            if plan.baseline_model is None:
                return normal.NO_SPREAD
            return plan.normal.sd_of(xr.Variable((), plan.baseline_model))
        labels = plan.pair.frame.variables.get(MODEL)
        if labels is not None and labels.ndim and plan.pair.models:
            labels = labels[[side is self.side for side in self.sides].index(True) - 1]
        return plan.normal.sd_of(labels)

    def crps(self, fair: bool, limits: tuple[Field, Field] | None = None) -> Field:
        obs, pred, sd = self.obs.field, self.side.field, self._sd
        if limits is not None:
            obs, clipped = (MappedArray(_clipped, (field, *limits)) for field in (obs, pred))
            if sd is not None:
                return MappedArray(normal.crps_between, (obs, pred, sd, *limits))
            pred = clipped
        if sd is not None:
            return MappedArray(normal.crps, (obs, pred, sd))
        if self.plan.spans_quantiles and QUANTILE in self.side.sizes:
            score = partial(cases.crps_of_quantiles, self._levels().astype(float))
            return MappedArray(score, (obs, pred), (QUANTILE,))
        if self.plan.member is None and (
            dims := self.side.sizes.keys() & {*MEMBER_NAMES, QUANTILE}
        ):
            raise InputError(
                f"crps would score each {dims.pop()!r} by itself. Use .ensemble for members; for "
                "quantiles, call .crps() or name it in text."
            )
        scores = self._of_members(partial(cases.crps, fair), obs, pred)
        if fair and self._shares_its_mean:
            return _half_way(scores, self.crps(False, limits))
        return scores

    def log_density(self) -> Field:
        return MappedArray(
            normal.log_loss, (self.obs.field, self.side.field, self._sd or normal.NO_SPREAD)
        )

    def pit(self) -> Field:
        if (sd := self._sd) is not None:
            z = MappedArray(normal.standardised, (self.obs.field, self.side.field, sd))
            return MappedArray(itemgetter(None), (z,))
        if self.plan.member is None:
            raise InputError("pit_histogram needs a distribution: add .normal(sd) or .ensemble().")
        return self.ranks()

    def of_moments(self, func: Callable[[Array], Array]) -> Field:
        if (sd := self._sd) is not None:
            return MappedArray(normal.variance, (self.side.field, sd))
        self._require_ensemble("The spread")
        if self.plan.member not in self.side.sizes:
            return MappedArray(blank, (self.side.field, SourceArray(np.array(False), ())))
        return MappedArray(func, (self._of_members(cases.member_moments, self.side.field),))

    def fair_square_error(self) -> Field:
        self._require_ensemble("fair_rmse")
        obs, field = self.obs.field, self.side.field
        plain = MappedArray(_square_error, (obs, self.single().field))
        if self.plan.member not in self.side.sizes:
            return plain
        moments = self._of_members(cases.member_moments, field)
        fair = MappedArray(cases.fair_square_error, (obs, moments))
        return _half_way(fair, plain) if self._shares_its_mean else fair

    def ranks(self) -> Field:
        self._require_ensemble("rank_histogram")
        return self._of_members(cases.rank_range, self.obs.field, self.side.field)

    def _given_shares(self) -> tuple[Field, list[Hashable]] | None:
        """Probabilities along `label`: the prediction itself, or those beside a classifier's."""
        side, source = self.side, self.side.source
        if LABEL not in side.sizes or LABEL in self.obs.sizes:
            name = "probability" if side.name == "pred" else f"{side.name}_probability"
            if source is None or name not in source or LABEL not in source.dims:
                return None
            given = source[name]
            if MODEL in given.dims and MODEL not in side.sizes:  # this side is one of the models
                given = given.sel({MODEL: side.frame[MODEL].values}, drop=True)
            side = conform(self.plan.pair, given, "probability", may_add_dims=True)[0]
        labels = list(map(as_label, side.frame[LABEL].values.tolist()))
        field = side.field if side.dtype.kind == "f" else with_room_for_gaps(side.field)
        return MappedArray(partial(cases.require_whole, side.label), (field,), (LABEL,)), labels

    def _counts(self) -> Field | None:
        """The members in each class, or for and against the event."""
        plan = self.plan
        if plan.member is None or self.climate is not None:
            return None
        is_single = plan.member not in self.side.sizes and self.side.dtype.kind != "b"
        if is_single and plan.baseline is not None and self.side is self.sides[-1]:
            raise InputError(
                f"{self.side.label} could be probabilities or values to compare with the "
                f"threshold. Give it members, as xa.climatology(obs, member={plan.member!r}) does."
            )
        if plan.kind != "classes":
            fields = self.event.level(self.side), self.event.cut(self.side)
            return self._of_members(partial(cases.event_counts, self.event.below), *fields)
        if (edges := plan.class_set.edges_of(self.side)) is not None:
            values = against_edges(self.side, edges)
            return MappedArray(cases.counts_between, (values, edges), (plan.member, EDGE))
        numbers, n = plan.class_set.numbers(self.side, self.sides), len(plan.class_set.labels)
        return self._of_members(partial(cases.class_counts, n), _ANY_CASE, numbers)

    def shares(self) -> Field:
        """The probability of each class along a first axis; of an event, no and yes."""
        plan, given = self.plan, self._given_shares()
        if self.climate is not None:
            return self.climate.shares
        if (counts := self._counts()) is not None:
            return MappedArray(cases.shares_of, (counts,))
        if plan.kind != "classes":
            return MappedArray(_no_and_yes, (self.probability(),))
        if given is None:
            raise InputError(
                "This score needs probabilities of the classes: an .ensemble, or a prediction "
                f"with the dim {LABEL!r}."
            )
        numbers = [plan.class_set.number_of(label, self.sides) for label in given[1]]
        positions = [
            numbers.index(k) if k in numbers else -1 for k in range(len(plan.class_set.labels))
        ]
        return MappedArray(partial(_arranged, positions), (given[0],))

    @property
    def is_probabilistic(self) -> bool:
        has_spread = self.plan.member is not None or self.plan.normal is not None
        return has_spread or self._given_shares() is not None

    def probability(self) -> Field:
        """Of the event; of two classes, of the second."""
        plan, side = self.plan, self.side
        if (sd := self._sd) is not None:
            if plan.event is None or self.event.op in ("==", "!="):
                raise InputError(
                    "The probability of a normal prediction needs a threshold, as in "
                    ".event('>', 10)."
                )
            fields = self.event.level(side), self.event.cut(side), sd
            return MappedArray(partial(normal.probability, self.event.below), fields)
        if plan.kind == "classes":
            plan.class_set.require_two()
        if plan.member is not None or (plan.kind == "classes" and self.is_probabilistic):
            return MappedArray(itemgetter(1), (self.shares(),))
        if (given := self._given_shares()) is not None:
            return MappedArray(partial(_share_of, self.event.among(given[1])), (given[0],))
        if side.dtype.kind == "b":
            return side.field
        if side.holds_classes:
            raise InputError(
                f"{side.label} holds classes, and this score needs probabilities. Of a "
                "cross-validation, use cv.assess, which finds those beside the prediction."
            )
        if plan.event is not None:
            raise InputError(
                f"After .event, {side.label} could be probabilities or values to compare with the "
                "threshold. For probabilities, make the observations the event, as in obs=(obs > "
                "10).where(obs.notnull()).drop_attrs()."
            )
        if not side.holds_numbers or side.attrs.get("units") in ("%", "percent"):
            raise InputError(
                f"{side.label} must be probabilities from 0 to 1. If it is in percent, divide it "
                "by 100 and set its attrs['units'] to '1'."
            )
        return MappedArray(partial(cases.require_probabilities, side.label), (side.field,))

    def scored(
        self, name: Literal["brier", "log_loss", "rps"], fair: bool, outcome: Field
    ) -> Field:
        """Each case's Brier score, log loss or RPS."""
        counts = self._counts() if fair else None
        if fair:
            self._require_ensemble("fair=True")
        if name == "rps" and self.plan.kind == "classes":
            self.plan.class_set.require_order()
        if name == "rps" or self.plan.has_several_classes:
            func, shares = _OF_CLASSES[name], self.shares()
        else:
            func, shares = cases.brier_of_event, self.probability()
        scores = MappedArray(func, (outcome, shares, *filter(None, [counts])))
        if fair and self.climate is not None:
            noise = self.climate.sampling_noise(by_class=func is cases.brier)
            return MappedArray(np.subtract, (scores, noise))
        if fair and self._shares_its_mean:
            return _half_way(scores, self.scored(name, False, outcome))
        return scores

    def _levels(self) -> Array:
        levels = self.side.frame.variables.get(QUANTILE)
        if (
            levels is None
            or levels.dtype.kind not in "iuf"
            or not ((levels >= 0) & (levels <= 1)).all()
        ):
            raise InputError(
                f"{self.side.label} needs the coordinate {QUANTILE!r}, with levels from 0 to 1. "
                "Pass the `quantiles` of prediction_intervals, or pred.quantile([0.1, 0.9], "
                "'member')."
            )
        return levels.values

    def quantile_level(self) -> Field:
        return SourceArray(self._levels().astype(float), self.side.frame[QUANTILE].dims)

    def of_interval(
        self, name: Literal["coverage", "interval_score"], level: float | None
    ) -> Field:
        func = _coverage if name == "coverage" else cases.interval_score
        if (sd := self._sd) is not None:
            if level is None:
                raise InputError(f"{name} of a normal prediction needs its level=, such as 0.9.")
            shares = (1 - level) / 2, (1 + level) / 2
            ends = (MappedArray(partial(normal.quantile, k), (self.side.field, sd)) for k in shares)
            return MappedArray(partial(func, *shares), (self.obs.field, *ends))
        levels = np.atleast_1d(self._levels())
        wanted = (
            0.5 + level * np.array([-0.5, 0.5]) if level else np.array([levels.min(), levels.max()])
        )
        positions = np.abs(levels[:, None] - wanted).argmin(axis=0)
        if np.abs(levels[positions] - wanted).max() > 1e-6 or wanted[0] == wanted[1]:
            raise InputError(
                f"{name} needs two quantiles, here {wanted[0]:g} and {wanted[1]:g}, but there are "
                f"{examples(levels, 12)}."
            )
        limits = (
            self.side.field.take(QUANTILE, xr.Variable((), position)) for position in positions
        )
        return MappedArray(partial(func, *wanted), (self.obs.field, *limits))

    def single(self) -> Side:
        """What scores of one value see: the members' mean, or the likeliest class."""
        side = self.side
        if LABEL in self.plan.consumed and LABEL in side.sizes:
            shares, names = self._given_shares() or (side.field, [])
            field = MappedArray(partial(_labelled, np.array(names)), (shares,))
            return replace(side, field=field, dtype=np.array(names).dtype, attrs={})
        if self.plan.member not in side.sizes:
            return side
        if side.holds_classes and self.plan.event is None:
            labels = np.array(self.plan.class_set.labels)
            return replace(
                side,
                field=MappedArray(partial(_labelled, labels), (self.shares(),)),
                dtype=labels.dtype,
                attrs={},
            )
        if not side.holds_numbers or side.dtype.kind == "b":
            return replace(
                side, field=MappedArray(_majority, (self.probability(),)), dtype=np.dtype(bool)
            )
        if side.period is not None:
            mean = self._of_members(
                partial(mean_direction, _mean_of_members, period=side.period), side.field
            )
            return replace(side, field=mean, dtype=np.dtype(float))
        return replace(side, field=self.of_moments(cases.member_mean), dtype=side.dtype_of_means)


def _mean_of_members(members: Array) -> Array:
    return cases.member_mean(cases.member_moments(members))


def _labelled(labels: Array, shares: Array) -> Array:
    return blank(labels[np.argmax(shares, axis=0)], np.asarray(~np.isnan(shares).any(axis=0)))


def _majority(share: Array) -> Array:
    return blank(share >= 0.5, share == share)
