"""Reading limits and p-values off replicates. Rows are series, and NaN replicates are left out."""

import numpy as np

from xassess.fields import Array

# Past this share, replicates are too few, and Student's tail is fitted there.
_TAIL = 0.025


class Sorted:
    def __init__(self, draws: Array) -> None:
        """Sorts `draws` in place."""
        draws.sort(axis=1)
        self.draws, self.n = draws, np.full(len(draws), draws.shape[1])
        gappy = np.isnan(draws[:, -1])
        self.n[gappy] -= np.isnan(draws[gappy]).sum(axis=1)

    def quantiles(self, shares: Array) -> Array:
        """For shares as (share, row) or (share, 1)."""
        place = np.clip(np.nan_to_num(shares * (self.n + 1) - 1), 0, np.maximum(self.n - 1, 0))
        rows = np.arange(len(self.n))
        below, above = (
            self.draws[rows, rounded(place).astype(int)] for rounded in (np.floor, np.ceil)
        )
        return np.where(
            below == above, below, below + place % 1 * (above - below)
        ) + 0 * np.asarray(shares)

    def tails(self, at: Array, dof: float) -> Array:
        """The shares below and above `at`, which go on falling beyond the replicates."""
        from scipy.special import stdtr, stdtrit

        low, middle, high = self.quantiles(np.array([[_TAIL], [0.5], [1 - _TAIL]]))
        rank = (
            (self.draws < at[:, None]).sum(axis=1) + (self.draws <= at[:, None]).sum(axis=1) + 1
        ) / 2
        edge = stdtrit(dof, _TAIL)
        below = np.where(
            at < low, stdtr(dof, edge * (middle - at) / (middle - low)), rank / (self.n + 1)
        )
        above = np.where(at > high, stdtr(dof, edge * (at - middle) / (high - middle)), 1 - below)
        return np.stack([np.where(at > high, 1 - above, below), above])
