"""The arguments of `.bootstrap`."""

from dataclasses import dataclass
from numbers import Integral

from xassess.errors import InputError

FEWEST_RESAMPLES, MOST_RESAMPLES = 20, 10**6


@dataclass(frozen=True)
class Bootstrap:
    n_resamples: int = 1000
    confidence: float = 0.95
    seed: int = 0

    def __post_init__(self) -> None:
        n = self.n_resamples
        if not isinstance(n, Integral) or not FEWEST_RESAMPLES <= n <= MOST_RESAMPLES:
            raise InputError(
                f"n_resamples= is a whole number from {FEWEST_RESAMPLES} to {MOST_RESAMPLES:,}, "
                f"not {n!r}."
            )
        if not 0 < self.confidence < 1:
            raise InputError(f"confidence= is a share such as 0.95, not {self.confidence!r}.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(
                f"seed= is a whole number from 0, so that results repeat, not {self.seed!r}."
            )
