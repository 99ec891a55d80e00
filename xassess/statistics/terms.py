"""States that are means or extremes of one term per pair."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from xassess.fields import Array, blank
from xassess.statistics.base import PairSums, Scored, State, Sums, Values
from xassess.statistics.rows import Rows
from xassess.statistics.tile import OBS, PRED, Operand, Tile

# The series of 2 atanh(s) / s in s², from its highest power.
_ATANH_SERIES = tuple(2 / k for k in range(21, 0, -2))


@dataclass(frozen=True)
class Ratios(PairSums):
    """Errors relative to the values."""

    fields = ("relative_error", "fractional_bias", "within_factor_two")

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        obs, pred = pair.obs, pair.pred
        # An exact 0 has no relative error.
        relative = abs(pair.error / obs) if pred != obs else 0.0
        fractional = 2 * pair.error / (pred + obs) if pred != obs else 0.0
        is_within = (0.5 * obs <= pred) & (pred <= 2 * obs)
        is_within |= (2 * obs <= pred) & (pred <= 0.5 * obs)
        return pair.weight * relative, pair.weight * fractional, pair.weight if is_within else 0.0


class TermSums(Sums):
    @property
    def term(self) -> Array:
        """The mean of the only field."""
        return self.mean(self.names[0])


@dataclass(frozen=True)
class SymmetricErrors(PairSums):
    fields = ("symmetric_error",)
    view = TermSums

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        share = abs(pair.error) / (abs(pair.obs) + abs(pair.pred))
        return (pair.weight * share if pair.error != 0 else 0.0,)


@dataclass(frozen=True)
class Within(PairSums):
    """The pairs whose error is no larger than the limit that was given under this name."""

    name: str
    fields = ("within",)
    view = TermSums

    @property
    def reads(self) -> tuple[Operand, ...]:
        pred = Operand("pred", "limited", name=self.name)
        return OBS, pred, Operand(None, "limit", name=self.name), Operand(None, "rounding")

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        # 20.1 is within 0.1 of 20, though not as floats.
        limit = pair.x + pair.y * (abs(pair.obs) + abs(pair.pred))
        return (pair.weight if abs(pair.error) <= limit else 0.0,)


@dataclass(frozen=True)
class Given(PairSums):
    """The sum of a third operand, over the pairs of the first two."""

    fields: ClassVar[tuple[str, ...]] = ("value",)
    view: ClassVar[type[Sums]] = TermSums

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        return (pair.weight * pair.x,)


def as_floats(array: Array) -> Array:
    """A read-only float64 view or copy, so that a user's function cannot change the data."""
    floats = array.astype(np.float64, copy=False).view()
    floats.flags.writeable = False
    return floats


@dataclass(frozen=True)
class Term(Given):
    """The sum of `func` of the operands named in `of`, which NumPy evaluates tile by tile."""

    #: Stored sums are known by this, since they cannot hold the function.
    name: str
    func: Callable[..., Array] = field(compare=False)
    of: tuple[Operand, ...] = (OBS, PRED)
    in_place = False

    @property
    def reads(self) -> tuple[Operand, ...]:
        return self.of

    def summarise(self, tile: Tile) -> Array:
        obs, pred, *_ = arrays = self.operands(tile)
        terms = np.asarray(self.func(*map(as_floats, arrays)))
        for further in arrays[2:]:
            obs = blank(obs, further == further)
        return Given.of_rows(Rows(tile, obs, pred, np.broadcast_to(terms, tile.shape)))


@dataclass(frozen=True)
class Mean(Given):
    """The sum of an operand, such as each case's score, where it and `obs` have a value."""

    of: Operand
    obs: Operand = OBS

    @property
    def reads(self) -> tuple[Operand, ...]:
        return self.obs, self.of, self.of

    def suited_to(self, data: Scored, in_runs: bool) -> State:
        """The probability of one event is scored as it is read."""
        of_one_event = {
            Operand("pred", "brier"): BrierOfEvent,
            Operand("pred", "log_loss"): LogLossOfEvent,
        }
        if self.of in of_one_event and not data.has_several_classes:
            return of_one_event[self.of](side=self.side)
        return self

    def summarise(self, tile: Tile) -> Array:
        return Given.of_rows(Rows(tile, *self.operands(tile)))


@dataclass(frozen=True)
class Pinball(PairSums):
    fields = ("loss",)
    view = TermSums

    @property
    def reads(self) -> tuple[Operand, ...]:
        return OBS, Operand("pred", "quantile"), Operand("pred", "quantile_level")

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        level = pair.x
        return (pair.weight * pair.error * (1 - level if pair.error > 0 else -level),)


@dataclass(frozen=True)
class BrierOfEvent(PairSums):
    fields = ("score",)
    view = TermSums

    @property
    def reads(self) -> tuple[Operand, ...]:
        return Operand("obs", "outcome"), Operand("pred", "probability")

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        return (pair.weight * pair.error * pair.error,)


@dataclass(frozen=True)
class LogLossOfEvent(BrierOfEvent):
    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        """The logarithm is a series, good to the last digit or two and 4 times as fast as C's."""
        share = abs(pair.pred + (pair.obs - 1))  # the probability of what happened
        # As m · 2^k, with m near 1. After the scaling, even the least float64 has all its bits.
        bits = np.float64(share * 2.0**64).view(np.int64)
        m = np.int64(bits & (2**52 - 1) | 1023 << 52).view(np.float64)
        k = np.float64(np.int32(bits >> 52)) - (1023 + 64)
        m, k = (0.5 * m, k + 1) if m > 2**0.5 else (m, k)
        s, series = (m - 1) / (m + 1), 0.0
        for coefficient in _ATANH_SERIES:
            series = series * (s * s) + coefficient
        log = k * np.log(2.0) + s * series if share > 0 else -np.inf
        return (-pair.weight * log if share != 1 else 0.0,)


class WeightSums(Sums):
    @property
    def effective_count(self) -> Array:
        """Kish's (Σw)² / Σw², which without weights is the count."""
        return self.weight / self.mean("squared_weight")


@dataclass(frozen=True)
class SquaredWeights(PairSums):
    fields = ("squared_weight",)
    view = WeightSums

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        return (pair.weight * pair.weight,)

    def weighted(self, summary: Array, factor: Array | float) -> Array:
        scaled = super().weighted(summary, factor)
        scaled[2] *= factor
        return scaled


class ExtremeValues(Sums):
    def largest(self, name: str) -> Array:
        return np.where(self.weight.real > 0, self.total(name), np.nan)

    @property
    def range_obs(self) -> Array:
        return self.largest("obs") + self.largest("negated_obs")


@dataclass(frozen=True)
class Extremes(PairSums):
    """The greatest of each field, among the pairs that have weight."""

    fields = ("absolute_error", "obs", "negated_obs")
    view = ExtremeValues
    are_maxima = True

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        gap = 0.0 if pair.weight > 0 else -np.inf
        return abs(pair.error) + gap, pair.obs + gap, gap - pair.obs
