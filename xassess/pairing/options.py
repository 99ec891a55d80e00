"""The arguments of `assess` that settle how two sides are paired."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, TypedDict

from xassess.errors import InputError, did_you_mean

_CHOICES = {
    "how": ("mean", "sum"),
    "units": (None, "convert", "ignore"),
    "interp": (None, "nearest", "linear"),
}


class PairingOptions(TypedDict, total=False):
    time: str | timedelta
    how: Literal["mean", "sum"]
    min_coverage: float
    obs_shift: str | timedelta
    pred_shift: str | timedelta
    init: Hashable
    lead: Hashable
    lead_units: str
    units: Literal["convert", "ignore"]
    interp: Literal["nearest", "linear"]
    min_count: int


@dataclass(frozen=True)
class Options:
    time: Any = None
    how: str = "mean"
    min_coverage: float | None = None
    obs_shift: Any = None
    pred_shift: Any = None
    init: Hashable = None
    lead: Hashable = None
    lead_units: str | None = None
    units: str | None = None
    interp: str | None = None
    min_count: int = 1

    @classmethod
    def of(cls, given: PairingOptions) -> "Options":
        known = PairingOptions.__optional_keys__
        for name in given.keys() - known:
            raise TypeError(f"assess has no argument {name!r}.{did_you_mean(name, known)}")
        return cls(**given)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                named = " or ".join(repr(choice) for choice in choices if choice)
                raise InputError(f"{name}= is {named}, not {getattr(self, name)!r}.")
        if self.min_coverage is not None and not 0 <= self.min_coverage <= 1:
            raise InputError(f"min_coverage= is a share from 0 to 1, not {self.min_coverage!r}.")
        if self.time is None and (self.how != "mean" or self.min_coverage is not None):
            raise InputError(
                "how= and min_coverage= apply to periods: give time= too, as in time='D'."
            )
        if self.min_count < 0:
            raise InputError(f"min_count= is a number of pairs, not {self.min_count!r}.")

    @property
    def coverage(self) -> float:
        """The share of a period's steps that must be present."""
        default = 1.0 if self.how == "sum" else 0.75
        return default if self.min_coverage is None else self.min_coverage

    @property
    def moves_labels(self) -> bool:
        """Whether even two variables of one Dataset must be matched afresh."""
        moves = (self.time, self.obs_shift, self.pred_shift, self.init, self.lead)
        return any(option is not None for option in moves)
