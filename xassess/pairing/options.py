"""The arguments of `assess` that settle how two sides are paired."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Real
from typing import Any, Literal, TypedDict

from xassess.coords import calendars
from xassess.coords.calendars import Duration
from xassess.coords.dates import Clock
from xassess.errors import InputError, did_you_mean

_CHOICES = {
    "how": (None, "mean", "sum", "max", "min"),
    "accumulated": (None, "start", "step"),
    "units": (None, "convert", "ignore"),
    "interp": (None, "nearest", "linear", "mean", "mode"),
}
_OF_TIME = ("time", "how", "min_coverage", "tolerance", "obs_shift", "pred_shift", "accumulated")


class PairingOptions(TypedDict, total=False):
    time: str | timedelta
    how: Literal["mean", "sum", "max", "min"]
    min_coverage: float
    tolerance: str | timedelta
    obs_shift: str | timedelta
    pred_shift: str | timedelta
    init: Hashable
    lead: Hashable
    lead_units: str
    accumulated: Literal["start", "step"]
    units: Literal["convert", "ignore"]
    interp: Literal["nearest", "linear", "mean", "mode"]
    within: str | float
    common_dates: bool
    min_count: int


@dataclass(frozen=True)
class Options:
    time: Any = None
    how: str | None = None
    min_coverage: float | None = None
    tolerance: Duration | None = None
    obs_shift: Duration | None = None
    pred_shift: Duration | None = None
    init: Hashable = None
    lead: Hashable = None
    lead_units: str | None = None
    accumulated: str | None = None
    units: str | None = None
    interp: str | None = None
    within: str | float | None = None
    #: Set where another model needs the observations' table laid out by station and time.
    as_cubes: bool = False
    #: Set where several predictions, or a baseline, must be read on one clock.
    clock: Clock | None = None
    common_dates: bool = False
    min_count: int = 1

    @classmethod
    def of(cls, given: PairingOptions) -> "Options":
        if not given:
            return _DEFAULTS
        known = PairingOptions.__optional_keys__
        for name in given.keys() - known:
            raise TypeError(f"assess has no argument {name!r}.{did_you_mean(name, known)}")
        if given.get("within") is not None and given.get("interp") != "nearest":
            raise InputError("within= looks for the nearest cell with data: add interp='nearest'.")
        return cls(**given)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                named = " or ".join(repr(choice) for choice in choices if choice)
                raise InputError(f"{name}= is {named}, not {getattr(self, name)!r}.")
        coverage = self.min_coverage
        if coverage is not None and not (isinstance(coverage, Real) and 0 <= coverage <= 1):
            raise InputError(f"min_coverage= is a share from 0 to 1, not {coverage!r}.")
        if self.time is None and (self.how not in (None, "mean") or coverage is not None):
            raise InputError(
                "how= and min_coverage= apply to periods: give time= too, as in time='D'."
            )
        if self.tolerance is not None and self.time is not None:
            raise InputError(
                "tolerance= pairs single readings and time= pairs periods: give one of the two."
            )
        if (self.tolerance_ticks or 0) < 0:
            raise InputError(f"tolerance= must not be negative, as {self.tolerance!r} is.")
        if self.common_dates not in (True, False):
            raise InputError(f"common_dates= is True or False, not {self.common_dates!r}.")
        if not isinstance(self.min_count, Real) or self.min_count < 0:
            raise InputError(f"min_count= is a number of pairs, not {self.min_count!r}.")

    @property
    def tolerance_ticks(self) -> int | None:
        return None if self.tolerance is None else calendars.duration(self.tolerance, "tolerance")

    @property
    def is_by_days(self) -> bool:
        """Whether `time=` asks for periods that begin at midnight."""
        if self.time is None:
            return False
        return calendars.Step.named(self.time, "time").length >= calendars.DAY

    def shift_of(self, role: str) -> Duration | None:
        return self.obs_shift if role == "obs" else self.pred_shift

    @property
    def moves_labels(self) -> bool:
        """Whether even two variables of one Dataset must be matched afresh."""
        moves = self.time, self.obs_shift, self.pred_shift, self.accumulated
        return any(option is not None for option in (*moves, self.init, self.lead, self.lead_units))

    def without_time(self) -> "Options":
        """For data that do not change with time."""
        cleared: dict[str, Any] = dict.fromkeys([*_OF_TIME, "init", "lead", "lead_units"])
        return replace(self, **cleared)


_DEFAULTS = Options()
