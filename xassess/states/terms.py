"""States that are means or extremes of one term per pair."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from xassess.states.base import KernelState, State, Sums
from xassess.states.rows import Rows, sum_terms
from xassess.states.tile import Array, Tile


class RatioSums(Sums):
    @property
    def relative_error(self) -> Array:
        return self.mean(2)

    @property
    def fractional_bias(self) -> Array:
        return self.mean(3)

    @property
    def within_factor_two(self) -> Array:
        return self.mean(4)


@dataclass(frozen=True)
class Ratios(KernelState):
    """Errors relative to the values."""

    @property
    def n_fields(self) -> int:
        return 5

    def read(self, fields: Array) -> RatioSums:
        return RatioSums(fields)


class TermSums(Sums):
    @property
    def term(self) -> Array:
        return self.mean(2)


def as_floats(array: Array) -> Array:
    """For a function that we do not know: float64, and not to be written to."""
    floats = array.astype(np.float64, copy=False).view()
    floats.flags.writeable = False
    return floats


@dataclass(frozen=True)
class Term(State):
    """The sum of `func` of the operands named in `of`, which NumPy evaluates tile by tile."""

    func: Callable[..., Any]
    of: tuple[str, ...] = ("obs", "pred")
    in_place = False

    @property
    def reads(self) -> tuple[str, ...]:
        return self.of

    @property
    def n_fields(self) -> int:
        return 3

    def summarise(self, tile: Tile) -> Array:
        arrays = self.operands(tile)
        terms = np.asarray(self.func(*map(as_floats, arrays)))
        return sum_terms(
            "Given", 3, Rows(tile, arrays[0], arrays[1], np.broadcast_to(terms, tile.shape))
        )

    def read(self, fields: Array) -> TermSums:
        return TermSums(fields)


@dataclass(frozen=True)
class Mean(State):
    """The sum of a form of the prediction that is each case's score, or NaN if it has none."""

    obs: str
    form: str

    @property
    def reads(self) -> tuple[str, ...]:
        return self.obs, f"pred_{self.form}"

    @property
    def n_fields(self) -> int:
        return 3

    def summarise(self, tile: Tile) -> Array:
        obs, terms = self.operands(tile)
        return sum_terms("Given", 3, Rows(tile, obs, terms, terms))

    def read(self, fields: Array) -> TermSums:
        return TermSums(fields)


class WeightSums(Sums):
    @property
    def effective_count(self) -> Array:
        """Kish's (Σw)² / Σw², which without weights is the count."""
        return self.weight / self.mean(2)


@dataclass(frozen=True)
class SquaredWeights(State):
    @property
    def n_fields(self) -> int:
        return 3

    def summarise(self, tile: Tile) -> Array:
        obs, pred = self.operands(tile)
        return sum_terms("Given", 3, Rows(tile, obs, pred, tile.weight))

    def read(self, fields: Array) -> WeightSums:
        return WeightSums(fields)


def _largest(terms: Array, tile: Tile) -> Array:
    if not tile.slots:
        return np.fmax.reduce(terms, axis=tuple(np.flatnonzero(tile.reduced).tolist()))
    largest = np.full((1, tile.n_slots + 1, *tile.kept_shape), np.nan)
    np.fmax.at(largest.ravel(), tile.places(0), terms.ravel())
    return largest[0, 1:]


class LargestValue(Sums):
    @property
    def largest(self) -> Array:
        return np.where(self.weight.real > 0, self.fields[2], np.nan)


@dataclass(frozen=True)
class Largest(State):
    """The greatest `func(obs, pred)`, which is NaN for gaps, of the pairs that have weight."""

    func: Callable[[Array, Array], Array]
    in_place = False

    @property
    def n_fields(self) -> int:
        return 3

    def summarise(self, tile: Tile) -> Array:
        obs, pred = self.operands(tile)
        summary = sum_terms("Squares", 3, Rows(tile, obs, pred))
        terms = self.func(obs, pred)
        terms = np.broadcast_to(
            terms if tile.weight is None else np.where(tile.weight > 0, terms, np.nan), tile.shape
        )
        # fmax passes over gaps. An error of inf - inf is none, and shows in the sum of squares.
        summary[2] = np.where(np.isnan(summary[2]), np.nan, _largest(terms, tile))
        return summary

    def read(self, fields: Array) -> LargestValue:
        return LargestValue(fields)

    def merge(self, total: Array, part: Array) -> None:
        total[2] = np.maximum(*(np.where(own[1] > 0, own[2], -np.inf) for own in (total, part)))
        total[:2] += part[:2]

    def pool(self, parts: Array) -> tuple[Array, Array]:
        largest = np.where(parts[1] > 0, parts[2], -np.inf).max(axis=0)
        return np.concatenate([parts[:2].sum(axis=1), largest[None]]), parts[:2]
