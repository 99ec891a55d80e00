"""What `.event` is given, and how each side is held against it."""

import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.directions import within_turn
from xassess.coords.labels import as_label, require_one_spelling, without_padding
from xassess.errors import InputError, some
from xassess.fields import Array, Field, MappedArray, SourceArray, blank, is_present
from xassess.pairing.operands import conform
from xassess.pairing.pair import Pair
from xassess.pairing.side import Side, in_units_of
from xassess.statistics.rows import as_native

#: NumPy's dtype, or one of pandas', such as that of categories.
SideDtype: TypeAlias = np.dtype[Any] | pd.api.extensions.ExtensionDtype

_SPELLINGS: dict[str, tuple[Any, ...]] = {
    ">=": ("≥", "ge", operator.ge, np.greater_equal),
    ">": ("gt", operator.gt, np.greater),
    "<=": ("≤", "le", operator.le, np.less_equal),
    "<": ("lt", operator.lt, np.less),
    "==": ("=", "eq", operator.eq, np.equal),
    "!=": ("≠", "ne", operator.ne, np.not_equal),
}
#: Advice that keeps the gaps, and drops flags that no longer describe the values.
AS_ONE_EVENT = "obs=(obs == label).where(obs.notnull()).drop_attrs(), for a label that obs holds"
MAX_THRESHOLDS = 10_000
_HALF = SourceArray(np.array(0.5, np.float32), ())


def in_precision_of(dtype: SideDtype, values: Array) -> Array:
    """Thresholds as data of this dtype would hold them, so that float32 0.7 reaches 0.7."""
    return values.astype(dtype.newbyteorder("=") if dtype.kind == "f" else np.float64)


def _cut(dtype: SideDtype, is_strict: bool, thresholds: Array) -> Array:
    cut = in_precision_of(dtype, thresholds)
    return np.nextafter(cut, cut.dtype.type(np.inf)) if is_strict else cut


def against_cut(side: Side, cut: Field) -> Field:
    """The side's values to hold against a cut. Of directions, -10 and 350 are on one side of it."""
    if side.period is None:
        return side.field
    return MappedArray(partial(within_turn, side.period), (side.field, cut))


def _require_codes(label: str, values: Array) -> Array:
    if (values % 1 > 0).any():
        raise InputError(
            f"{label} holds fractions, which are no classes. If they are the probabilities of one "
            f"class, leave out .event and pass {AS_ONE_EVENT}."
        )
    return values


def _equals(dtype: SideDtype, values: Array, wanted: Array) -> Array:
    wanted = in_precision_of(dtype, wanted) if dtype.kind == "f" else wanted
    if values.dtype.kind in "OSU":
        values = without_padding(values)
        labels = [as_label(label) for label in wanted.ravel().tolist()]
        if not isinstance(dtype, pd.CategoricalDtype):
            spelt = {label.casefold() for label in labels if isinstance(label, str)}
            alike = [x for x in pd.unique(values.ravel()) if str(x).casefold() in spelt]
            require_one_spelling([*labels, *alike], "The event with its data")
        wanted = np.array(labels, object).reshape(wanted.shape)
    return blank(values == wanted, is_present(values))


def _zero_or_one(label: str, invert: bool, values: Array) -> Array:
    from xassess.statistics.label_kernels import are_zero_or_one

    if values.dtype != bool and not are_zero_or_one(as_native(values).ravel("K")):
        other = (values != 0) & (values != 1) & (values == values)
        raise InputError(
            f"{label} holds {some(values[other][:4])}, but an event score needs yes or no. Say "
            "what the event is with .event('>=', threshold), or use .classes() for several "
            "classes."
        )
    if not invert:
        return values
    return values == 0 if values.dtype == bool else 1 - values


def _where_known(values: Array, thresholds: Array) -> Array:
    return blank(values, thresholds == thresholds)


def _happens(below: bool, level: Array, cut: Array) -> Array:
    return _where_known(blank(level < cut if below else level >= cut, level == level), cut)


@dataclass(frozen=True)
class Event:
    """Every comparison is put as "a level reaches a cut", and the event is that or its opposite.

    Without a threshold, the sides must say yes or no themselves.
    """

    op: str = ">="
    threshold: Side | None = None
    coords: dict[Hashable, Any] | None = None
    guards: tuple[Any, ...] = ()
    #: Whether the observations are classes, so that the prediction must be too.
    of_classes: bool = False

    @property
    def below(self) -> bool:
        return self.op in ("<", "<=", "!=")

    def __str__(self) -> str:
        if self.threshold is None:
            return "true"
        is_one = not self.threshold.sizes and not self.threshold.field.is_lazy
        return f"{self.op} {some(self.threshold.variable().values.flat) if is_one else 'threshold'}"

    def _is_yes_or_no(self, side: Side) -> bool:
        return self.threshold is None or side.dtype.kind == "b"

    def level(self, side: Side) -> Field:
        if self.threshold is not None and self.op in ("==", "!=") and side.dtype.kind != "b":
            field = side.field
            if self.of_classes and side.dtype.kind == "f" and not side.holds_classes:
                field = MappedArray(partial(_require_codes, side.label), (field,))
            return MappedArray(partial(_equals, side.dtype), (field, self.threshold.field))
        if not side.holds_numbers:
            raise InputError(
                f"{side.label} holds text: make one label the event with .event('==', label)."
            )
        if self._is_yes_or_no(side) and (self.below or side.dtype.kind != "b"):
            return MappedArray(partial(_zero_or_one, side.label, self.below), (side.field,))
        return side.field if self.threshold is None else against_cut(side, self.threshold.field)

    def cut(self, side: Side) -> Field:
        if self.threshold is None or self._is_yes_or_no(side) or self.op in ("==", "!="):
            return _HALF
        return MappedArray(
            partial(_cut, side.dtype, self.op in (">", "<=")), (self.threshold.field,)
        )

    def where_known(self, field: Field) -> Field:
        """Missing where the threshold is."""
        if self.threshold is None or self.threshold.dtype.kind not in "biuf":
            return field
        thresholds = self.threshold.field
        if (
            isinstance(thresholds, SourceArray)
            and not thresholds.is_lazy
            and not np.isnan(thresholds.data).any()
        ):
            return field
        return MappedArray(_where_known, (field, thresholds))

    def with_dim(self, name: Hashable) -> "Event":
        """With another name for the dim that lists its thresholds."""
        if self.threshold is None or "threshold" not in self.threshold.sizes:
            return self
        threshold, labels = self.threshold.rename({"threshold": name}), dict(self.coords or {})
        if labels.pop("threshold", None) is not None:
            labels[name] = threshold.frame[name].variable
        return replace(self, threshold=threshold, coords=labels)

    def among(self, labels: Sequence[Any]) -> list[int]:
        """The positions of the labels of classes that are the event."""
        if self.threshold is None:
            return [i for i, label in enumerate(labels) if label == 1]
        if self.threshold.sizes:
            raise InputError(
                "Probabilities of classes take one threshold, as in .event('==', label)."
            )
        value = self.threshold.variable().values.item()
        return [i for i, label in enumerate(labels) if _SPELLINGS[self.op][-2](label, value)]

    def happens(self, side: Side) -> Field:
        """1, 0 or NaN."""
        if self.threshold is None:
            return MappedArray(partial(np.asarray, dtype=np.float32), (self.level(side),))
        return self.where_known(
            MappedArray(partial(_happens, self.below), (self.level(side), self.cut(side)))
        )


def find_event(pair: Pair, op: Any, threshold: Any) -> Event:
    known = [
        name
        for name, others in _SPELLINGS.items()
        if any(op is o or op == o for o in (name, *others) if np.ndim(op) == 0)
    ]
    if not known or threshold is None:
        raise InputError(
            f"An event is a comparison ({', '.join(_SPELLINGS)}) and a threshold, as in "
            ".event('>=', 25)."
        )
    meanings = {name: value for value, name in pair.obs.flags.items()}
    threshold = meanings.get(threshold, threshold) if isinstance(threshold, str) else threshold
    are_numbers = pair.obs.holds_numbers and pair.pred.holds_numbers
    is_label = isinstance(threshold, str) and not are_numbers
    if is_label or (
        not isinstance(threshold, str | xr.DataArray | xr.Dataset)
        and not hasattr(threshold, "iloc")
    ):
        values = np.asarray(threshold)
        if values.size > MAX_THRESHOLDS:
            raise InputError(
                f"threshold= lists at most {MAX_THRESHOLDS:,} values. For every cut, use roc or "
                "best_threshold; give one threshold for each value as a DataArray."
            )
        if values.ndim > 1 or len(np.unique(values)) < values.size or not values.size:
            raise InputError(
                "Give one threshold, a list of distinct ones, or a DataArray with named dims."
            )
        units = {"units": pair.obs.units} if pair.obs.units else {}
        coords = {"threshold": ("threshold", values, units)} if values.ndim else {}
        threshold = xr.DataArray(values, coords, tuple(coords))
    side, guards = conform(pair, threshold, "threshold", may_add_dims=True)
    side = in_units_of(side.as_numbers(), pair.obs, pair.options.units)[0]
    if side.holds_numbers != pair.obs.holds_numbers or not (
        side.holds_numbers or known[0] in ("==", "!=")
    ):
        raise InputError(
            f"{pair.obs.label} ({pair.obs.dtype}) cannot be compared as {known[0]} a threshold of "
            f"{side.dtype}. Text takes '==' and a label; numbers take a number."
        )
    added_coords: dict[Hashable, Any] = {
        d: side.frame[d].variable for d in side.sizes if d not in pair.sizes and d in side.frame
    }
    return Event(known[0], replace(side, source=None), added_coords, guards, pair.obs.holds_classes)
