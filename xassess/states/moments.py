"""States of numbers: sums of errors, moments of both sides, and Willmott's second pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from xassess.states.base import KernelState, State, Sums, kept
from xassess.states.tile import Array

# Fields after the count and the weight. With a = obs - SHIFT_O and b = pred - SHIFT_P, they are
# the weighted sums of e², a, b, a², b² and ab, and in `Moments` those of e, |e| and (b - a)².
EE, A, B, AA, BB, AB, E, ABS_E, DD = range(2, 11)
SHIFT_O, SHIFT_P = -2, -1


def _replaced(values: Array, wrong: Array, by: float) -> Array:
    return np.where(wrong, by, values) if wrong.any() else values


class SquareSums(Sums):
    @kept
    def mse(self) -> Array:
        return self.mean(EE)

    @property
    def sse(self) -> Array:
        return np.where(self.weight.real > 0, self.fields[EE], np.nan)


class ErrorSums(SquareSums):
    #: The field of the sum of e, which that of |e| follows.
    errors = EE + 1

    @kept
    def bias(self) -> Array:
        return self.mean(self.errors)

    @property
    def mae(self) -> Array:
        return self.mean(self.errors + 1)


class ComomentSums(SquareSums):
    @kept
    def _a(self) -> Array:
        return self.mean(A)

    @kept
    def _b(self) -> Array:
        return self.mean(B)

    @kept
    def mean_obs(self) -> Array:
        return self.fields[SHIFT_O] + self._a

    @kept
    def mean_pred(self) -> Array:
        return self.fields[SHIFT_P] + self._b

    def _variance(self, squares: int, mean: Array) -> Array:
        variance = self.mean(squares) - mean * mean
        return _replaced(variance, variance.real < 0, 0)

    @kept
    def var_obs(self) -> Array:
        return self._variance(AA, self._a)

    @kept
    def var_pred(self) -> Array:
        return self._variance(BB, self._b)

    @kept
    def bias(self) -> Array:
        return (self.fields[SHIFT_P] - self.fields[SHIFT_O]) + (self._b - self._a)

    @kept
    def covariance(self) -> Array:
        return self.mean(AB) - self._a * self._b

    @kept
    def cov_error_obs(self) -> Array:
        return self.covariance - self.var_obs

    @kept
    def sd_obs(self) -> Array:
        return np.sqrt(self.var_obs)

    @kept
    def sd_pred(self) -> Array:
        return np.sqrt(self.var_pred)

    @kept
    def correlation(self) -> Array:
        spread = self.sd_obs * self.sd_pred
        r = self.covariance / _replaced(spread, spread.real == 0, np.nan)
        return _replaced(_replaced(r, r.real > 1, 1), r.real < -1, -1)


class MomentSums(ErrorSums, ComomentSums):
    errors = E

    @kept
    def var_error(self) -> Array:
        return self._variance(DD, self._b - self._a)


@dataclass(frozen=True)
class Squares(KernelState):
    """The sum of the squared errors alone, which takes no longer than reading them."""

    @property
    def n_fields(self) -> int:
        return 3

    def read(self, fields: Array) -> SquareSums:
        return SquareSums(fields)


@dataclass(frozen=True)
class Errors(KernelState):
    """`Squares`, and the sums of the error and of its size."""

    includes = (Squares,)

    @property
    def n_fields(self) -> int:
        return 5

    def read(self, fields: Array) -> ErrorSums:
        return ErrorSums(fields)


@dataclass(frozen=True)
class Comoments(KernelState):
    """`Squares`, and both sides' moments around a pair from the series itself.

    That shift keeps float64 sums accurate far from zero, and a constant series' variance at
    exactly 0.
    """

    includes: ClassVar[tuple[type, ...]] = (Squares,)
    n_estimates = 5

    @property
    def n_fields(self) -> int:
        return E + 2

    def read(self, fields: Array) -> ComomentSums:
        return ComomentSums(fields)

    def merge(self, total: Array, part: Array) -> None:
        np.copyto(total[SHIFT_O:], part[SHIFT_O:], where=total[1] == 0)
        total[:SHIFT_O] += part[:SHIFT_O]
        _add_change_of_shift(total, part, total[SHIFT_O:])

    def pool(self, parts: Array) -> tuple[Array, Array]:
        first = np.argmax(parts[1] > 0, axis=0)
        shifts = np.take_along_axis(parts[SHIFT_O:], first[None, None], axis=1)
        aligned = parts[:SHIFT_O].copy()
        _add_change_of_shift(aligned, parts, shifts)
        return np.concatenate([aligned.sum(axis=1), shifts[:, 0]]), aligned


@dataclass(frozen=True)
class Moments(Comoments):
    """`Comoments`, and the error's own: rebuilt from the sides', small errors would vanish."""

    includes = (Squares, Errors, Comoments)

    @property
    def n_fields(self) -> int:
        return DD + 3

    def read(self, fields: Array) -> MomentSums:
        return MomentSums(fields)


def in_one_pass(states: Sequence[State]) -> list[State]:
    """The states, with `Moments` where two others would each read the data for a part of it."""
    return [
        Moments(side=state.side)
        if type(state) is Comoments and Errors(side=state.side) in states
        else state
        for state in states
    ]


def _add_change_of_shift(out: Array, part: Array, shifts: Array) -> None:
    """Add to `out` what the sums of `part` gain when they are taken around `shifts`."""
    da, db = part[SHIFT_O:] - shifts
    wa, wb = part[1] * da, part[1] * db
    moved_a, moved_b = part[A] + wa, part[B] + wb
    both_a, both_b = part[A] + moved_a, part[B] + moved_b
    out[A] += wa
    out[B] += wb
    out[AA] += da * both_a
    out[BB] += db * both_b
    out[AB] += da * moved_b + db * part[A]
    if len(part) > DD + 2:
        out[DD] += (db - da) * (both_b - both_a)


SQUARES, ERRORS, COMOMENTS, MOMENTS = (Squares(),), (Errors(),), (Comoments(),), (Moments(),)


class AgreementSums(Sums):
    """Means around the observed mean c.

    Each has a term that is zero at the estimate, and follows c where a resample moves it.
    """

    @property
    def potential_error(self) -> Array:
        """The mean of (|pred - c| + |obs - c|)²."""
        return self.mean(2) - 2 * self.mean(3) * self.mean(6)

    @property
    def mean_deviation(self) -> Array:
        """The mean of |obs - c|."""
        return self.mean(4) - self.mean(5) * self.mean(6)


@dataclass(frozen=True)
class Agreement(KernelState):
    """Distances from the observed mean, which an earlier pass must find."""

    @property
    def reads(self) -> tuple[str, ...]:
        return "obs", "pred", "mean_obs"

    @property
    def n_fields(self) -> int:
        return 7

    def read(self, fields: Array) -> AgreementSums:
        return AgreementSums(fields)
