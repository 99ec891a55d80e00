"""What every state can do: summarise a tile, merge two summaries, and be read by formulas."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from xassess.states.rows import Rows, sum_terms
from xassess.states.tile import Array, Tile

Value = TypeVar("Value")


class kept(Generic[Value]):
    """`cached_property`, without the lock that in Python 3.11 lets only one thread compute."""

    def __init__(self, func: Callable[[Any], Value]) -> None:
        self.func = func

    def __get__(self, owner: Any, kind: Any = None) -> Value:
        return vars(owner).setdefault(self.func.__name__, self.func(owner))


class Sums:
    """Named access to a summary, whose first two fields are the count and the total weight.

    The bootstrap differentiates formulas by passing complex sums, so they keep to arithmetic and
    NumPy's analytic functions, and compare real parts only.
    """

    def __init__(self, fields: Array) -> None:
        self.fields = fields
        self.count, self.weight = fields[0], fields[1]

    def mean(self, field: int) -> Array:
        return self.fields[field] / self.weight


@dataclass(frozen=True)
class State:
    """A way to summarise pairs. Summaries are arrays of (field, slot, *cells); zeros are empty."""

    #: Whether it reads a tile without temporary arrays of that size.
    in_place: ClassVar[bool] = True
    #: Whether it must see each series whole, since its summaries cannot be merged.
    needs_series: ClassVar[bool] = False

    #: How many estimates go into the influence of a formula on it, beside the value itself.
    n_estimates: ClassVar[int] = 0
    #: Whether its fields count cases, of which a few may decide a score.
    is_table: ClassVar[bool] = False
    #: States whose formulas can read its summary.
    includes: ClassVar[tuple[type, ...]] = ()
    #: Which prediction it summarises.
    side: str = field(default="pred", kw_only=True)

    @property
    def reads(self) -> tuple[str, ...]:
        """The operands that it needs beside the weight: a form of obs, one of pred, and extras."""
        return "obs", "pred"

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(name.replace("pred", self.side, 1) for name in self.reads)

    @property
    def whole_dims(self) -> tuple[Hashable, ...]:
        """The dims along which it looks at neighbours, so that no tile may cut them."""
        return ()

    def operands(self, tile: Tile) -> list[Array]:
        return [tile.operands[name] for name in self.inputs]

    @property
    def n_fields(self) -> int:
        raise NotImplementedError

    def covers(self, other: "State") -> bool:
        """Whether a formula on `other` can read this state's summary instead."""
        return self == other or (type(other) in self.includes and self.side == other.side)

    def summarise(self, tile: Tile) -> Array:
        raise NotImplementedError

    def read(self, fields: Array) -> Any:
        return Sums(fields)

    def merge(self, total: Array, part: Array) -> None:
        """Add `part` to `total`, in place."""
        total += part

    def pool(self, parts: Array) -> tuple[Array, Array]:
        """The total over axis 1, and those first fields of the parts that add up to it."""
        return parts.sum(axis=1), parts


@dataclass(frozen=True)
class KernelState(State):
    """Sums of the terms of the kernel recipe that has the same name as the class."""

    def summarise(self, tile: Tile) -> Array:
        rows = Rows(tile, *self.operands(tile))
        return sum_terms(type(self).__name__, self.n_fields, rows)
