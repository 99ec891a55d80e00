"""What every state can do: summarise a tile, merge two summaries, and be read by formulas."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from xassess.fields import Array
from xassess.statistics.rows import Rows
from xassess.statistics.tile import OBS, PRED, Operand, Predictor, Tile

Value = TypeVar("Value")


class cached(Generic[Value]):
    """`cached_property`, without the lock that in Python 3.11 lets only one thread compute."""

    def __init__(self, func: Callable[[Any], Value]) -> None:
        self.func = func

    def __get__(self, owner: Any, kind: type | None = None) -> Value:
        return vars(owner).setdefault(self.func.__name__, self.func(owner))


class Sums:
    """Named access to a summary, whose first two fields are the count and the total weight.

    The bootstrap differentiates formulas by passing complex sums, so they keep to arithmetic and
    NumPy's analytic functions, and compare real parts only.
    """

    def __init__(self, fields: Array, names: Sequence[str] = ()) -> None:
        """`names` are those of the fields that follow the first two."""
        self.fields, self.names = fields, names
        self.count, self.weight = fields[0], fields[1]

    def total(self, name: str) -> Array:
        return self.fields[2 + self.names.index(name)]

    def mean(self, name: str) -> Array:
        return self.total(name) / self.weight


class GridAxis(NamedTuple):
    dim: Hashable
    #: The positions in their order in space, and for each the unbroken piece that it belongs to.
    order: tuple[int, ...]
    pieces: tuple[int, ...]
    #: Whether the last cell is beside the first, as round the globe.
    wraps: bool = False


class Scored(Protocol):
    """What a state may ask about the data, to take the form that suits them. A plan answers."""

    @property
    def kind(self) -> Literal["numbers", "events", "classes"]: ...

    @property
    def n_members(self) -> int: ...

    @property
    def is_vector(self) -> bool: ...

    @property
    def is_below(self) -> bool:
        """Whether falling short of the threshold is the event."""

    @property
    def scores_are_negated(self) -> bool: ...

    @property
    def predicts_event_by_number(self) -> bool: ...

    @property
    def has_several_classes(self) -> bool: ...

    def n_classes(self, *, in_order: bool) -> int: ...

    def grid_axes(self, dims: Sequence[Hashable] | None) -> tuple[GridAxis, ...]: ...

    def cells_in(self, axes: Sequence[GridAxis], length: str) -> tuple[int, tuple[int, ...]]: ...

    def zonal_axis(self) -> GridAxis: ...


@dataclass(frozen=True)
class State:
    """A way to summarise pairs. Summaries are arrays of (field, slot, *cells); zeros are empty."""

    #: Whether it reads a tile without temporary arrays of that size.
    in_place: ClassVar[bool] = True
    #: Whether it must see each series whole, since its summaries cannot be merged.
    needs_series: ClassVar[bool] = False

    #: Whether the summaries of separate batches add up to that of all their pairs.
    adds: ClassVar[bool] = True
    #: How many estimates go into the influence of a formula on it, beside the value itself.
    n_estimates: ClassVar[int] = 0
    #: Whether its fields count cases, of which a few may decide a score.
    is_table: ClassVar[bool] = False
    #: States whose formulas can read its summary.
    includes: ClassVar[tuple[type, ...]] = ()
    #: Which prediction it summarises.
    side: Predictor = field(default="pred", kw_only=True)

    @property
    def reads(self) -> tuple[Operand, ...]:
        """The operands that it needs beside the weight: a form of obs, one of pred, and extras."""
        return OBS, PRED

    @property
    def inputs(self) -> tuple[Operand, ...]:
        """What it `reads`, of the model or of the baseline."""
        if self.side == "pred":
            return self.reads
        return tuple(
            operand._replace(side="baseline" if operand.side == "pred" else "baseline_obs")
            if operand.side
            else operand
            for operand in self.reads
        )

    @property
    def whole_dims(self) -> tuple[Hashable, ...]:
        """The dims along which it looks at neighbours, so that no tile may cut them."""
        return ()

    def operands(self, tile: Tile) -> list[Array]:
        return [tile.operands[operand] for operand in self.inputs]

    @property
    def n_fields(self) -> int:
        raise NotImplementedError

    def suited_to(self, data: Scored, in_runs: bool) -> "State":
        """Its form for these data. `in_runs` says that each run of a bootstrap has its own sums."""
        return self

    def labels(self, dim: str, data: Scored) -> dict[Hashable, Any] | None:
        """The coordinates of an axis that its formulas add, unless that is one of classes."""
        return None

    def covers(self, other: "State") -> bool:
        """Whether a formula on `other` can read this state's summary instead."""
        return self == other or (type(other) in self.includes and self.side == other.side)

    def summarise(self, tile: Tile) -> Array:
        raise NotImplementedError

    def read(self, fields: Array) -> Sums:
        return Sums(fields)

    def merge(self, total: Array, part: Array) -> None:
        """Add `part` to `total`, in place."""
        total += part

    def pool(self, parts: Array) -> tuple[Array, Array]:
        """The total over axis 1, and those first fields of the parts that add up to it."""
        return parts.sum(axis=1), parts

    def weighted(self, summary: Array, factor: Array | float) -> Array:
        """A new summary, as if the weights of all its pairs had been multiplied by `factor`."""
        scaled = summary.copy()
        scaled[1:] = np.where(factor == 0, 0, scaled[1:] * factor)
        return scaled


class Values(NamedTuple):
    """One pair, as the `terms` of a sum see it. For a gap or a weight of 0, all of these are 0."""

    weight: float
    obs: float
    pred: float
    #: pred − obs.
    error: float
    #: The third and the fourth operand, if the state reads that many.
    x: float
    y: float


@dataclass(frozen=True)
class PairSums(State):
    """Sums over the pairs. A subclass names its `fields` and gives each pair's `terms`.

    Its kernels, its merging and its place in chunks, groups and intervals follow from those.
    """

    fields: ClassVar[tuple[str, ...]]
    #: What formulas get. A subclass of `Sums` can add what several of them derive from the fields.
    view: ClassVar[type[Sums]] = Sums
    #: Whether each field keeps the greatest of its terms, in place of their sum.
    are_maxima: ClassVar[bool] = False
    #: Whether the series' first pair is subtracted from obs and pred, and kept in two more fields.
    is_shifted: ClassVar[bool] = False

    @staticmethod
    def terms(pair: Values) -> tuple[float, ...]:
        """One float for each field, times the weight. Numba compiles it: keep to arithmetic."""
        raise NotImplementedError

    def __init_subclass__(cls) -> None:
        """A gap must add nothing, and a wrong number of terms would put sums under other names."""
        if "terms" in vars(cls):
            nothing = (-np.inf if cls.are_maxima else 0.0,) * len(cls.fields)
            with np.errstate(all="ignore"):
                of_gap = cls.terms(Values(*np.zeros(len(Values._fields))))
            if of_gap != nothing:
                raise TypeError(f"For a gap, {cls.__name__}.terms must give {nothing}: {of_gap}.")

    @classmethod
    def names(cls) -> tuple[str, ...]:
        return (*cls.fields, "shift_obs", "shift_pred") if cls.is_shifted else cls.fields

    @property
    def n_fields(self) -> int:
        return 2 + len(self.names())

    @classmethod
    def of_rows(cls, rows: Rows) -> Array:
        from xassess.statistics.kernels import loops_for  # numba is slow to import

        loops = loops_for(cls)  # type: ignore[arg-type]
        n_fields = 2 + len(cls.names())
        given, out = (rows.operands, rows.cells), np.empty(rows.out_shape(n_fields))
        if rows.is_across:
            loops.across(*given, *rows.by_slot(), np.empty(n_fields * loops.width), out)
            return rows.as_summary(out)
        table, lines = rows.with_lines()
        if rows.is_scattered(lines):
            loops.scattered(*given, table, lines, out[0].size, out.ravel())
        else:
            loops.along(*given, *rows.with_spans(table, lines), out[0].size, out.ravel())
        return rows.as_summary(out)

    def summarise(self, tile: Tile) -> Array:
        return self.of_rows(Rows(tile, *self.operands(tile)))

    def read(self, fields: Array) -> Any:
        return self.view(fields, self.names())

    def merge(self, total: Array, part: Array) -> None:
        if self.are_maxima:
            # The fields of an empty summary may be zeros.
            both = (np.where(sums[1] > 0, sums[2:], -np.inf) for sums in (total, part))
            total[2:] = np.maximum(*both)
            total[:2] += part[:2]
        else:
            total += part

    def pool(self, parts: Array) -> tuple[Array, Array]:
        if not self.are_maxima:
            return parts.sum(axis=1), parts
        largest = np.where(parts[1] > 0, parts[2:], -np.inf).max(axis=1)
        return np.concatenate([parts[:2].sum(axis=1), largest]), parts[:2]

    def weighted(self, summary: Array, factor: Array | float) -> Array:
        scaled = super().weighted(summary, factor)
        first_unweighted = 2 if self.are_maxima else 2 + len(self.fields)
        scaled[first_unweighted:] = summary[first_unweighted:]
        return scaled
