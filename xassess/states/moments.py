"""States of numbers: sums of errors, moments of both sides, and Willmott's second pass."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from xassess.states.base import KernelState, Sums
from xassess.states.tile import Array

# Fields after the count and the weight. With a = obs - SHIFT_O and b = pred - SHIFT_P, they are
# the weighted sums of e², e, |e|, a, b, a², b², ab and (b - a)².
EE, E, ABS_E, A, B, AA, BB, AB, DD, SHIFT_O, SHIFT_P = range(2, 13)


class ErrorSums(Sums):
    @cached_property
    def bias(self) -> Array:
        return self.mean(E)

    @cached_property
    def mse(self) -> Array:
        return self.mean(EE)

    @property
    def mae(self) -> Array:
        return self.mean(ABS_E)

    @property
    def sse(self) -> Array:
        return np.where(self.weight.real > 0, self.fields[EE], np.nan)


class MomentSums(ErrorSums):
    @cached_property
    def _a(self) -> Array:
        return self.mean(A)

    @cached_property
    def _b(self) -> Array:
        return self.mean(B)

    @cached_property
    def mean_obs(self) -> Array:
        return self.fields[SHIFT_O] + self._a

    @cached_property
    def mean_pred(self) -> Array:
        return self.fields[SHIFT_P] + self._b

    def _variance(self, squares: int, mean: Array) -> Array:
        variance = self.mean(squares) - mean * mean
        return np.where(variance.real < 0, 0, variance)

    @cached_property
    def var_obs(self) -> Array:
        return self._variance(AA, self._a)

    @cached_property
    def var_pred(self) -> Array:
        return self._variance(BB, self._b)

    @cached_property
    def var_error(self) -> Array:
        return self._variance(DD, self._b - self._a)

    @cached_property
    def covariance(self) -> Array:
        return self.mean(AB) - self._a * self._b

    @cached_property
    def cov_error_obs(self) -> Array:
        return self.covariance - self.var_obs

    @cached_property
    def sd_obs(self) -> Array:
        return np.sqrt(self.var_obs)

    @cached_property
    def sd_pred(self) -> Array:
        return np.sqrt(self.var_pred)

    @cached_property
    def correlation(self) -> Array:
        spread = self.sd_obs * self.sd_pred
        r = self.covariance / np.where(spread.real > 0, spread, np.nan)
        return np.where(abs(r.real) > 1, np.sign(r.real), r)


@dataclass(frozen=True)
class Squares(KernelState):
    """The sum of the squared errors alone, which takes no longer than reading them."""

    @property
    def n_fields(self) -> int:
        return E

    def read(self, fields: Array) -> ErrorSums:
        return ErrorSums(fields)


@dataclass(frozen=True)
class Errors(KernelState):
    """`Squares`, and the sums of the error and of its size."""

    includes = (Squares,)

    @property
    def n_fields(self) -> int:
        return A

    def read(self, fields: Array) -> ErrorSums:
        return ErrorSums(fields)


@dataclass(frozen=True)
class Moments(KernelState):
    """`Errors`, and both sides' moments around a pair from the series itself.

    That shift keeps float64 sums accurate far from zero, and a constant series' variance at
    exactly 0. The error's own sums are kept: rebuilt from the sides', small errors would vanish.
    """

    includes: ClassVar[tuple[type, ...]] = (Squares, Errors)
    n_estimates = 5

    @property
    def n_fields(self) -> int:
        return SHIFT_P + 1

    def read(self, fields: Array) -> MomentSums:
        return MomentSums(fields)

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
    out[DD] += (db - da) * (both_b - both_a)


SQUARES, ERRORS, MOMENTS = (Squares(),), (Errors(),), (Moments(),)


class AgreementSums(Sums):
    """Means around the observed mean c.

    Each has a term that is zero at the estimate and carries its dependence on c to the bootstrap.
    """

    def potential_error(self, moments: MomentSums) -> Array:
        """The mean of (|pred - c| + |obs - c|)²."""
        return self.mean(2) - 2 * self.mean(3) * (moments.mean_obs - moments.mean_obs.real)

    def mean_deviation(self, moments: MomentSums) -> Array:
        """The mean of |obs - c|."""
        return self.mean(4) - self.mean(5) * (moments.mean_obs - moments.mean_obs.real)


@dataclass(frozen=True)
class Agreement(KernelState):
    """Distances from the observed mean, which an earlier pass must find."""

    @property
    def reads(self) -> tuple[str, ...]:
        return "obs", "pred", "mean_obs"

    @property
    def n_fields(self) -> int:
        return 6

    def read(self, fields: Array) -> AgreementSums:
        return AgreementSums(fields)
