"""A pair with what the modifiers have asked of it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from xassess.engine.anomalies import Anomalies
from xassess.engine.classes import ClassRule, ClassSet
from xassess.engine.groups import Grouping
from xassess.engine.thresholds import Event
from xassess.engine.weights import Weights
from xassess.errors import InputError
from xassess.pairing.pair import Pair
from xassess.pairing.side import Side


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

    def __post_init__(self) -> None:
        if self.event is not None and self.classes is not None:
            raise InputError(
                "Use .event for one yes or no, or .classes for several classes, not both."
            )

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
        if any(side.holds_classes for side in self.sides):
            return "classes"
        return "events" if self.pair.pred.dtype.kind == "b" else "numbers"

    @cached_property
    def class_set(self) -> ClassSet:
        """Kept, since finding it may take a pass over the data."""
        return ClassSet.of(self.classes or ClassRule(), self.sides)

    @cached_property
    def sizes(self) -> dict[Hashable, int]:
        """The dims of the pair, and those that modifiers broadcast it along."""
        fields = [grouping.codes.field for grouping in self.groupings]
        fields += [self.event.threshold.field] if self.event and self.event.threshold else []
        added = {dim: n for field in fields for dim, n in field.sizes.items()}
        return {dim: n for dim, n in added.items() if dim not in self.pair.sizes} | self.pair.sizes

    @property
    def added_coords(self) -> dict[Hashable, Any]:
        coords = {name: c for grouping in self.groupings for name, c in grouping.coords.items()}
        return coords | ((self.event and self.event.coords) or {})

    @property
    def guards(self) -> tuple[Any, ...]:
        parts: Any = (
            self.pair,
            self.weights,
            self.anomalies,
            self.event,
            self.classes,
            *self.groupings,
        )
        return tuple(guard for part in parts if part is not None for guard in part.guards)
