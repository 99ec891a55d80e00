"""States of numbers: sums of errors, moments of both sides, and those of shares in windows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from xassess.errors import InputError
from xassess.fields import Array
from xassess.statistics.base import GridAxis, PairSums, Scored, State, Sums, Values, cached
from xassess.statistics.rows import Rows
from xassess.statistics.tile import OBS, PRED, Operand, Tile

# The shifts are the last two fields.
_SHIFTS = -2


def _replaced(values: Array, wrong: Array, by: float) -> Array:
    return np.where(wrong, by, values) if wrong.any() else values


class SquareSums(Sums):
    @cached
    def mse(self) -> Array:
        return self.mean("squared_error")

    @property
    def sse(self) -> Array:
        return np.where(self.weight.real > 0, self.total("squared_error"), np.nan)


class ErrorSums(SquareSums):
    @cached
    def bias(self) -> Array:
        return self.mean("error")

    @property
    def mae(self) -> Array:
        return self.mean("absolute_error")


class ComomentSums(SquareSums):
    @cached
    def _shifted_obs(self) -> Array:
        return self.mean("obs")

    @cached
    def _shifted_pred(self) -> Array:
        return self.mean("pred")

    @cached
    def mean_obs(self) -> Array:
        return self.total("shift_obs") + self._shifted_obs

    @cached
    def mean_pred(self) -> Array:
        return self.total("shift_pred") + self._shifted_pred

    def _variance(self, squares: str, mean: Array) -> Array:
        variance = self.mean(squares) - mean * mean
        return _replaced(variance, variance.real < 0, 0)

    @cached
    def var_obs(self) -> Array:
        return self._variance("squared_obs", self._shifted_obs)

    @cached
    def var_pred(self) -> Array:
        return self._variance("squared_pred", self._shifted_pred)

    @cached
    def bias(self) -> Array:
        of_shifts = self.total("shift_pred") - self.total("shift_obs")
        return of_shifts + (self._shifted_pred - self._shifted_obs)

    @cached
    def covariance(self) -> Array:
        return self.mean("product") - self._shifted_obs * self._shifted_pred

    @property
    def mean_square_obs(self) -> Array:
        return self.var_obs + self.mean_obs**2

    @property
    def mean_square_pred(self) -> Array:
        return self.var_pred + self.mean_pred**2

    @property
    def mean_product(self) -> Array:
        return self.covariance + self.mean_obs * self.mean_pred

    @cached
    def cov_error_obs(self) -> Array:
        return self.covariance - self.var_obs

    @cached
    def sd_obs(self) -> Array:
        return np.sqrt(self.var_obs)

    @cached
    def sd_pred(self) -> Array:
        return np.sqrt(self.var_pred)

    @cached
    def correlation(self) -> Array:
        spread = self.sd_obs * self.sd_pred
        r = self.covariance / _replaced(spread, spread.real == 0, np.nan)
        return _replaced(_replaced(r, r.real > 1, 1), r.real < -1, -1)


class MomentSums(ErrorSums, ComomentSums):
    @cached
    def var_error(self) -> Array:
        return self._variance("squared_difference", self._shifted_pred - self._shifted_obs)


class LengthSums(ErrorSums):
    """Of vectors, in which products are dot products and sizes are lengths."""

    @property
    def mean_square_obs(self) -> Array:
        return self.mean("squared_obs")

    @property
    def mean_square_pred(self) -> Array:
        return self.mean("squared_pred")

    @property
    def mean_product(self) -> Array:
        return (self.mean_square_obs + self.mean_square_pred - self.mse) / 2


@dataclass(frozen=True)
class Lengths(PairSums):
    """What takes the place of the sums below for vectors."""

    fields = ("squared_error", "absolute_error", "squared_obs", "squared_pred")
    view = LengthSums

    @property
    def reads(self) -> tuple[Operand, ...]:
        return OBS, PRED, Operand("pred", "squared_error")

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        weight = pair.weight
        return weight * pair.x, weight * np.sqrt(pair.x), weight * pair.obs, weight * pair.pred


@dataclass(frozen=True)
class NumberSums(PairSums):
    def suited_to(self, data: Scored, in_runs: bool) -> State:
        return Lengths(side=self.side) if data.is_vector else self


@dataclass(frozen=True)
class Squares(NumberSums):
    """The sum of the squared errors alone, which takes no longer than reading them."""

    fields = ("squared_error",)
    view = SquareSums

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        return (pair.weight * pair.error * pair.error,)


@dataclass(frozen=True)
class Errors(NumberSums):
    """`Squares`, and the sums of the error and of its size."""

    fields = ("squared_error", "error", "absolute_error")
    view = ErrorSums
    includes = (Squares,)

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        error = pair.weight * pair.error
        return error * pair.error, error, abs(error)


@dataclass(frozen=True)
class Comoments(NumberSums):
    """`Squares`, and both sides' moments around a pair from the series itself.

    That shift keeps float64 sums accurate far from zero, and a constant series' variance at
    exactly 0.
    """

    fields: ClassVar[tuple[str, ...]] = (
        "squared_error",
        "obs",
        "pred",
        "squared_obs",
        "squared_pred",
        "product",
    )
    view: ClassVar[type[Sums]] = ComomentSums
    includes: ClassVar[tuple[type, ...]] = (Squares,)
    is_shifted = True
    n_estimates = 5

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        error, obs, pred = pair.weight * pair.error, pair.weight * pair.obs, pair.weight * pair.pred
        return error * pair.error, obs, pred, obs * pair.obs, pred * pair.pred, obs * pair.pred

    def _add_change_of_shift(self, out: Array, part: Array, shifts: Array) -> None:
        """Add to `out` what the sums of `part` gain when they are taken around `shifts`."""
        sums, gains = self.read(part), dict(zip(self.fields, out[2:], strict=False))
        by_obs, by_pred = part[_SHIFTS:] - shifts
        obs, pred = sums.total("obs"), sums.total("pred")
        gain_obs, gain_pred = sums.weight * by_obs, sums.weight * by_pred
        moved_pred = pred + gain_pred
        both_obs, both_pred = obs + (obs + gain_obs), pred + moved_pred
        gains["product"] += by_obs * moved_pred + by_pred * obs
        gains["obs"] += gain_obs
        gains["pred"] += gain_pred
        gains["squared_obs"] += by_obs * both_obs
        gains["squared_pred"] += by_pred * both_pred
        if "squared_difference" in gains:
            gains["squared_difference"] += (by_pred - by_obs) * (both_pred - both_obs)

    def merge(self, total: Array, part: Array) -> None:
        np.copyto(total[_SHIFTS:], part[_SHIFTS:], where=total[1] == 0)
        total[:_SHIFTS] += part[:_SHIFTS]
        self._add_change_of_shift(total, part, total[_SHIFTS:])

    def pool(self, parts: Array) -> tuple[Array, Array]:
        first = np.argmax(parts[1] > 0, axis=0)
        shifts = np.take_along_axis(parts[_SHIFTS:], first[None, None], axis=1)
        aligned = parts[:_SHIFTS].copy()
        self._add_change_of_shift(aligned, parts, shifts)
        return np.concatenate([aligned.sum(axis=1), shifts[:, 0]]), aligned


@dataclass(frozen=True)
class Moments(Comoments):
    """`Comoments`, and sums of the error, which would lose digits if derived from the sides'."""

    fields = (*Comoments.fields, "error", "absolute_error", "squared_difference")
    view = MomentSums
    includes = (Squares, Errors, Comoments)

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        error, obs, pred = pair.weight * pair.error, pair.weight * pair.obs, pair.weight * pair.pred
        return (
            error * pair.error,
            obs,
            pred,
            obs * pair.obs,
            pred * pair.pred,
            obs * pair.pred,
            error,
            abs(error),
            (pred - obs) * (pair.pred - pair.obs),
        )


def in_one_pass(states: Sequence[State]) -> list[State]:
    """The states, with `Moments` where two others would each read the data for a part of it."""
    return [
        Moments(side=state.side)
        if type(state) is Comoments and Errors(side=state.side) in states
        else state
        for state in states
    ]


SQUARES, ERRORS, COMOMENTS, MOMENTS = (Squares(),), (Errors(),), (Comoments(),), (Moments(),)


class AgreementSums(Sums):
    """Means around the observed mean c.

    Each has a term that is zero at the estimate, and follows c where a resample moves it.
    """

    @property
    def potential_error(self) -> Array:
        """The mean of (|pred - c| + |obs - c|)²."""
        return self.mean("squared_reach") - 2 * self.mean("slope_of_reach") * self.mean("deviation")

    @property
    def mean_reach(self) -> Array:
        """The mean of |pred - c| + |obs - c|."""
        return self.mean("reach") - self.mean("signs") * self.mean("deviation")

    @property
    def mean_deviation(self) -> Array:
        """The mean of |obs - c|."""
        return self.mean("absolute_deviation") - self.mean("sign") * self.mean("deviation")


@dataclass(frozen=True)
class Agreement(PairSums):
    """Distances from the observed mean, which an earlier pass must find."""

    fields = (
        "squared_reach",
        "slope_of_reach",
        "absolute_deviation",
        "sign",
        "deviation",
        "reach",
        "signs",
    )
    view = AgreementSums
    adds = False

    @property
    def reads(self) -> tuple[Operand, ...]:
        return OBS, PRED, Operand("obs", "mean")

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        weight, obs, pred = pair.weight, pair.obs - pair.x, pair.pred - pair.x
        sign_obs = (1.0 if obs > 0 else 0.0) - (1.0 if obs < 0 else 0.0)
        sign_pred = (1.0 if pred > 0 else 0.0) - (1.0 if pred < 0 else 0.0)
        reach = abs(obs) + abs(pred)
        return (
            weight * reach * reach,
            weight * reach * (sign_obs + sign_pred),
            weight * abs(obs),
            weight * sign_obs,
            weight * obs,
            weight * reach,
            weight * (sign_obs + sign_pred),
        )


@dataclass(frozen=True)
class Fractions(Comoments):
    """Each window counts at its middle cell, if it lies inside the grid and has a valid pair."""

    #: In cells, or a length. Once it is suited to a grid, it is the number of rows.
    window: int | str = 1
    #: The dims that the user named, if any.
    space: tuple[Hashable, ...] | None = None
    axes: tuple[GridAxis, ...] = ()
    #: The number of columns in each row's windows, if that is not `window` too.
    widths: tuple[int, ...] = ()
    #: The length that those were found for.
    length: str = ""

    in_place = False
    includes = ()

    @property
    def reads(self) -> tuple[Operand, ...]:
        return Operand("obs", "event"), Operand("pred", "share")

    @property
    def whole_dims(self) -> tuple[Hashable, ...]:
        return tuple(axis.dim for axis in self.axes)

    def suited_to(self, data: Scored, in_runs: bool) -> State:
        axes = data.grid_axes(self.space)
        sizes = [len(axis.order) for axis in axes]
        window, widths, length = self.window, self.widths, self.length
        if isinstance(window, str):
            length, (window, widths) = window, data.cells_in(axes, window)
        if window > sizes[0] or min(widths, default=window) > sizes[1]:
            given = length or f"{window} cells"
            raise InputError(f"A window of {given} does not fit into the grid of {sizes}.")
        return replace(self, window=window, space=None, axes=axes, widths=widths, length=length)

    def summarise(self, tile: Tile) -> Array:
        from xassess.statistics.window_kernels import window_means

        axes = [tile.dims.index(dim) for dim in self.whole_dims]
        sides = np.broadcast_arrays(*self.operands(tile))
        shape = np.moveaxis(sides[0], axes, (-2, -1)).shape
        obs, pred = (np.moveaxis(side, axes, (-2, -1)).reshape(-1, *shape[-2:]) for side in sides)
        (rows, columns), size = self.axes, int(self.window)
        widths = np.array(self.widths or (size,) * len(rows.order))
        layout = map(np.array, (rows.order, rows.pieces, columns.order * 2, columns.pieces))
        obs, pred = np.ascontiguousarray(obs), np.ascontiguousarray(pred)
        means = window_means(obs, pred, size, widths, columns.wraps, *layout)
        obs, pred = (np.moveaxis(side.reshape(shape), (-2, -1), axes) for side in means)
        return Comoments.of_rows(Rows(tile, obs, pred))
