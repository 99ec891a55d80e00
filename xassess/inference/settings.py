"""The arguments of `.bootstrap`, and the constants of its method."""

from dataclasses import dataclass
from math import isqrt
from numbers import Integral
from typing import Any

from xassess.engine.groups import Given
from xassess.errors import InputError
from xassess.folds import Folds
from xassess.metrics.metric import Dims, one_of

MIN_RESAMPLES, MAX_RESAMPLES = 20, 10**6
#: A series of any length is cut into at most this many runs.
MAX_RUNS = 144
#: More independent units than this are dealt at random into this many bundles.
MAX_UNITS = 2**14
#: With fewer runs or units there is no interval.
MIN_UNITS = 5
#: With fewer, there are too few to draw from, and Student's t takes over.
MIN_FOR_BLOCKS = 30
#: Units are also bundled until they have no more sums than this for one series.
MAX_SUMS = 2**22
#: A record shorter than this, in years, shows too little of an annual cycle to fit one.
LEAST_OF_A_YEAR = 0.75
#: From this length on, the cycle repeats, and so can be told from slow errors.
TWO_YEARS = 1.98
STUDENT_T = "Student's t"


def block_length(n_runs: int) -> int:
    """The runs in one circular block."""
    return isqrt(n_runs) if n_runs >= MIN_FOR_BLOCKS else 1


@dataclass(frozen=True)
class Bootstrap:
    n_resamples: int = 1000
    over: Dims = None
    block: Any = "auto"
    strata: Given | Folds | None = None
    method: str = "auto"
    confidence: float = 0.95
    seed: int = 0

    def __post_init__(self) -> None:
        n = self.n_resamples
        if not isinstance(n, Integral) or not MIN_RESAMPLES <= n <= MAX_RESAMPLES:
            raise InputError(
                f"n_resamples= is a whole number from {MIN_RESAMPLES} to {MAX_RESAMPLES:,}, "
                f"not {n!r}."
            )
        if not 0 < self.confidence < 1:
            raise InputError(f"confidence= is a share such as 0.95, not {self.confidence!r}.")
        if not isinstance(self.seed, Integral) or not 0 <= self.seed < 2**63:
            raise InputError(
                f"seed= is a whole number from 0, so that results repeat, not {self.seed!r}."
            )
        if self.block is None:
            object.__setattr__(self, "block", "auto")
        object.__setattr__(self, "method", str(self.method).lower())
        one_of(self.method, ("auto", "studentized", "percentile", "bca"), "method")

    @property
    def has_own_blocks(self) -> bool:
        return not isinstance(self.block, str) or self.block != "auto"

    @property
    def is_studentized(self) -> bool:
        return self.method in ("auto", "studentized")
