"""The base of all splitters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from xassess.errors import InputError
from xassess.folds.folds import Folds
from xassess.folds.partition import Partition
from xassess.folds.samples import Samples
from xassess.geo.axes import Labelled


@dataclass(frozen=True, repr=False)
class Splitter(ABC):
    """A recipe for folds. It is immutable and holds no data, so one serves any number of them."""

    def split(self, obj: Labelled) -> Folds:
        """The folds of a Dataset or DataArray; the same as ``obj.assess.folds(self)``."""
        if not isinstance(obj, xr.Dataset | xr.DataArray):
            raise InputError(
                f"A splitter takes a Dataset or a DataArray, not a {type(obj).__name__}. "
                "A pandas table becomes one with .to_xarray()."
            )
        samples, partition, outcome = self._divide(obj)
        return Folds(samples, partition, f"{self!r}: {outcome}")

    @abstractmethod
    def _divide(self, obj: Labelled) -> tuple[Samples, Partition, str]:
        """The samples, their division, and a few words on what the recipe came to."""

    def __repr__(self) -> str:
        given = [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in sorted(fields(self), key=lambda field: bool(field.kw_only))
            if field.name == "n_folds" or getattr(self, field.name) != field.default
        ]
        return f"{type(self).__name__}({', '.join(given)})"


def is_count(value: Any) -> bool:
    # numpy registers its durations as integers.
    return isinstance(value, Integral) and not isinstance(value, bool | np.timedelta64)


def check_count(value: Any, argument: str, least: int) -> None:
    if not is_count(value) or value < least:
        raise InputError(f"{argument}={value!r} must be a whole number, at least {least}.")
