"""A pair with what the modifiers have asked of it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from xassess.engine.anomalies import Anomalies
from xassess.engine.classes import LABEL, ClassRule, ClassSet, has_shares
from xassess.engine.groups import Grouping
from xassess.engine.thresholds import Event
from xassess.engine.weights import Weights
from xassess.errors import InputError, examples
from xassess.pairing.pair import Pair
from xassess.pairing.side import Side

QUANTILE = "quantile"


@dataclass(frozen=True)
class Plan:
    pair: Pair
    #: None until `.weighted` is called.
    weights: Weights | None = None
    groupings: tuple[Grouping, ...] = ()
    anomalies: Anomalies | None = None
    event: Event | None = None
    classes: ClassRule | None = None
    baseline: Side | None = None
    #: Those given to `.bootstrap`.
    strata: Grouping | None = None
    #: The dim of the members, after `.ensemble`.
    member: Hashable = None
    #: Whether the metrics at hand span the dim of quantiles.
    spans_quantiles: bool = False

    def __post_init__(self) -> None:
        if self.event is not None and self.classes is not None:
            raise InputError(
                "Use .event for one yes or no, or .classes for several classes, not both."
            )

    def require_meaning(self) -> None:
        """Refuse modifiers that the values cannot bear, in whichever order they were called."""
        is_relative = self.anomalies is not None or (self.classes and self.classes.quantiles)
        if is_relative and self.pair.obs.period is not None:
            raise InputError(
                f"{self.pair.obs.label} holds directions, which have no anomalies or quantiles. "
                "Score them as they are; if they are no directions, add .circular(None)."
            )
        is_equality = self.event is not None and self.event.op in ("==", "!=")
        are_codes = self.kind == "classes" and not (self.classes and self.classes.cuts_numbers)
        for side in self.sides if is_equality or are_codes else ():
            if side.blended_by is not None and LABEL not in side.sizes:
                fix = "Use interp='nearest'." if side.blended_by == "interp" else "Leave out time=."
                raise InputError(
                    f"{side.label} is scored as classes, but {side.blended_by}= has averaged their "
                    f"codes. {fix}"
                )

    def dim_called(self, name: Hashable) -> Hashable:
        """The dim that a user means by a name, in whichever layout the data came."""
        if name in self.sizes:
            return name
        if name in self.pair.aliases:
            return self.pair.aliases[name]
        return self.pair.times.dim_called(name)

    def grouped(self, grouping: Grouping) -> "Plan":
        if any(other.dim == grouping.dim for other in self.groupings):
            raise InputError(f"Two groupings would both add the dim {grouping.dim!r}: rename one.")
        return replace(self, groupings=(*self.groupings, grouping))

    @property
    def sides(self) -> tuple[Side, ...]:
        """The observations, each prediction, and last any baseline."""
        return (
            self.pair.obs,
            *(self.pair.models or [self.pair.pred]),
            *filter(None, [self.baseline]),
        )

    @property
    def kind(self) -> Literal["numbers", "events", "classes"]:
        """From the modifiers, dtypes and attrs, never from the values."""
        if self.event is not None or self.classes is not None:
            return "events" if self.classes is None else "classes"
        if self.pair.obs.dtype.kind == "b":
            return "events"
        if LABEL in self.consumed or any(side.holds_classes for side in self.sides):
            return "classes"
        return "events" if self.pair.pred.dtype.kind == "b" else "numbers"

    @cached_property
    def consumed(self) -> tuple[Hashable, ...]:
        """The dims that belong to each case, not to the cases."""
        has_labels = has_shares(self.pair.pred, self.pair.obs)
        dims = {
            self.member: self.member is not None,
            LABEL: has_labels,
            QUANTILE: self.spans_quantiles,
        }
        return tuple(dim for dim, is_consumed in dims.items() if is_consumed)

    @property
    def n_members(self) -> int:
        return self.pair.sizes.get(self.member, 0)

    @property
    def scores_are_negated(self) -> bool:
        """Whether predictions rank the other way round, since low values are the event."""
        return self.event is not None and self.event.op in ("<", "<=") and not self.consumed

    def as_ensemble(self, member: Hashable) -> "Plan":
        member, pair = self.pair.aliases.get(member, member), self.pair
        if member not in pair.pred.sizes or member in pair.obs.sizes:
            pred_only = [dim for dim in pair.pred.sizes if dim not in pair.obs.sizes]
            raise InputError(
                f"Members lie along a dim that only the prediction has, here "
                f"{examples(pred_only)}, not along {member!r}."
            )
        return replace(self, member=member)

    @cached_property
    def class_set(self) -> ClassSet:
        """Cached, since finding it may take a pass over the data."""
        self.require_meaning()
        return ClassSet.of(self.classes or ClassRule(), self.sides)

    @property
    def has_several_classes(self) -> bool:
        """More than two, which would be one event."""
        return self.kind == "classes" and len(self.class_set.labels) > 2

    @cached_property
    def sizes(self) -> dict[Hashable, int]:
        """The dims of the pair, and those that modifiers broadcast it along."""
        fields = [grouping.codes.field for grouping in self.groupings]
        fields += [self.event.threshold.field] if self.event and self.event.threshold else []
        added = {dim: n for field in fields for dim, n in field.sizes.items()}
        sizes = {dim: n for dim, n in added.items() if dim not in self.pair.sizes} | self.pair.sizes
        return {dim: n for dim, n in sizes.items() if dim not in self.consumed}

    @property
    def added_coords(self) -> dict[Hashable, Any]:
        coords = {name: c for grouping in self.groupings for name, c in grouping.coords.items()}
        return coords | ((self.event and self.event.coords) or {})

    @property
    def guards(self) -> tuple[Any, ...]:
        parts = (
            self.pair,
            self.weights,
            self.anomalies,
            self.event,
            self.classes,
            *self.groupings,
        )
        return tuple(guard for part in parts if part is not None for guard in part.guards)
