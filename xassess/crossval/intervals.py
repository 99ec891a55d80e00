"""Limits for new observations, from held-out residuals that are scaled to the local noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xassess.crossval.features import Floats
from xassess.errors import InputError
from xassess.folds.partition import Numbers

_NEIGHBOURS = 60
_KNOTS = 200
_MAX_PARTS = 10
# A stretch without errors, as of dry days, still gets this share of the mean size.
_LEAST_SIZE = 0.05


def quantile_levels(level: float | Sequence[float]) -> Floats:
    shares = np.ravel(level)
    if shares.dtype.kind != "f" or not shares.size or not ((shares > 0) & (shares < 1)).all():
        raise InputError(f"level={level!r} must lie between 0 and 1, such as 0.9.")
    return np.unique(np.round([(1 - shares) / 2, (1 + shares) / 2], 12))


@dataclass(frozen=True, eq=False)
class LocalNoise:
    """The usual size of a residual, along the prediction."""

    knots: Floats
    sizes: Floats
    #: The sum of the squared distances of the held-out predictions from their mean.
    squares: float

    @classmethod
    def of(cls, pred: Floats, residuals: Floats, weights: Floats, copies: float) -> "LocalNoise":
        """A running mean of the absolute residuals. Repeats give `copies` of each row."""
        order, n = np.argsort(pred, kind="stable"), len(pred)
        pred, weights, size = pred[order], weights[order], np.abs(residuals[order])
        half = int(max(_NEIGHBOURS * copies, n / 10)) // 2
        knots = np.unique(pred[np.linspace(0, n - 1, min(n, _KNOTS)).astype(np.intp)])
        # Equal predictions are all inside a window, whatever their order.
        first, last = np.searchsorted(pred, knots), np.searchsorted(pred, knots, "right")
        start = np.clip((first + last) // 2 - half, 0, first)
        stop = np.clip((first + last) // 2 + half, last, n)
        total, weight = (np.r_[0, np.cumsum(terms)] for terms in (weights * size, weights))
        sizes = (total[stop] - total[start]) / (weight[stop] - weight[start])
        least = _LEAST_SIZE * total[-1] / weight[-1] or 1
        squares = n * pred.var() / copies
        return cls(knots, np.fmax(sizes, least), squares or np.inf)

    def at(self, pred: Floats) -> Floats:
        """Beyond the held-out predictions it grows, as the error of a fitted line does."""
        beyond = pred - np.clip(pred, self.knots[0], self.knots[-1])
        return np.interp(pred, self.knots, self.sizes) * np.sqrt(1 + beyond**2 / self.squares)


@dataclass(frozen=True, eq=False)
class Residuals:
    """Held-out residuals over their local noise, in ascending order."""

    noise: LocalNoise
    scaled: Floats
    weights: Floats
    n_rows: int
    #: No limit lies below this.
    least: float

    @classmethod
    def of(
        cls, obs: Floats, held_out: Floats, folds: Numbers, weights: Floats | None
    ) -> "Residuals":
        """`held_out` is (repeat, row), and `folds` gives each row's fold."""
        weights = np.ones(len(obs)) if weights is None else weights
        repeat, row = np.nonzero(np.isfinite(held_out) & (weights > 0))
        if not (n_rows := len(np.unique(row))):
            raise InputError("The folds give no held-out prediction. Pass other folds=.")
        pred, weights, copies = held_out[repeat, row], weights[row], len(row) / n_rows
        residuals = obs[row] - pred
        # Neighbours in a cluster err alike, and would explain their own errors away. So each
        # fold is scaled by the noise of the others, as a new place will be.
        part = (folds[row] if np.ptp(folds[row]) else row) % _MAX_PARTS
        scaled = np.empty(len(row))
        for number in np.unique(part):
            own = part == number
            rest = own if own.all() else ~own
            noise = LocalNoise.of(pred[rest], residuals[rest], weights[rest], copies)
            scaled[own] = residuals[own] / noise.at(pred[own])
        order, least = np.argsort(scaled), 0 if obs.min() >= 0 else -np.inf
        noise = LocalNoise.of(pred, residuals, weights, copies)
        return cls(noise, scaled[order], weights[order], n_rows, least)

    @property
    def rms(self) -> float:
        """The standard error of a prediction, over the local noise."""
        return float(np.sqrt(np.average(self.scaled**2, weights=self.weights)))

    def quantiles(self, levels: Floats) -> Floats:
        # n residuals tell apart the levels from 1 / (n + 1) to n / (n + 1).
        if self.n_rows + 1 < 1 / levels[0] - 1e-6:
            needed = np.ceil(1 / levels[0] - 1 - 1e-6)
            raise InputError(
                f"level={1 - 2 * levels[0]:g} needs at least {needed:.0f} held-out rows "
                f"with a target, and there are {self.n_rows}. Use a lower level."
            )
        middles = (np.cumsum(self.weights) - self.weights / 2) / self.weights.sum()
        positions = (middles * self.n_rows + 0.5) / (self.n_rows + 1)
        return np.interp(levels, positions, self.scaled)
