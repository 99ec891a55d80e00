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
    """The sum of each case's score, which a recipe makes of a form of each side.

    By default the prediction's form is that score itself, or NaN if the case has none.
    """

    obs: str
    form: str
    recipe: str = "Given"
    #: The form of the prediction that the recipe takes as its extra.
    extra: str | None = None

    @property
    def reads(self) -> tuple[str, ...]:
        return self.obs, f"pred_{self.form}", f"pred_{self.extra or self.form}"

    @property
    def n_fields(self) -> int:
        return 3

    def summarise(self, tile: Tile) -> Array:
        return sum_terms(self.recipe, 3, Rows(tile, *self.operands(tile)))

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


class ExtremeValues(Sums):
    def _largest(self, field: int) -> Array:
        return np.where(self.weight.real > 0, self.fields[field], np.nan)

    @property
    def largest_error(self) -> Array:
        return self._largest(2)

    @property
    def range_obs(self) -> Array:
        return self._largest(3) + self._largest(4)


@dataclass(frozen=True)
class Extremes(KernelState):
    """The greatest |e|, obs and -obs of the pairs that have weight."""

    @property
    def n_fields(self) -> int:
        return 5

    def read(self, fields: Array) -> ExtremeValues:
        return ExtremeValues(fields)

    def merge(self, total: Array, part: Array) -> None:
        total[2:] = np.maximum(*(np.where(own[1] > 0, own[2:], -np.inf) for own in (total, part)))
        total[:2] += part[:2]

    def pool(self, parts: Array) -> tuple[Array, Array]:
        largest = np.where(parts[1] > 0, parts[2:], -np.inf).max(axis=1)
        return np.concatenate([parts[:2].sum(axis=1), largest]), parts[:2]
