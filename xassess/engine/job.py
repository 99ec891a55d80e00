"""One pass over the data, and the steps that it is made of wherever it runs."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from xassess.fields import Array, Field, Region, SourceArray
from xassess.metrics.metric import Metric
from xassess.statistics.base import State, Sums
from xassess.statistics.moments import in_one_pass
from xassess.statistics.tile import Operand, Tile

if TYPE_CHECKING:
    import dask.array as da


#: Values in memory, or a dask array of them.
ArrayOrLazy: TypeAlias = "Array | da.Array"
_NO_SLOT = -(2**40)


class Output(NamedTuple):
    """The axes that a result has before the kept dims, and its dtype."""

    shape: tuple[int, ...]
    dtype: type


class Finish(Protocol):
    """Turns the summaries of some cells, one per state, into results for those cells."""

    @property
    def outputs(self) -> Sequence[Output]: ...

    @property
    def cost(self) -> int:
        """The work per cell, in pairs that could be summarised in the same time."""

    def __call__(self, summaries: Sequence[Array]) -> list[Array]: ...


class Parts(NamedTuple):
    """Groups that overlap, cut into `n` parts that do not."""

    #: Each value's part, or -1.
    field: Field
    n: int
    #: For each group, the parts that make it up.
    of_group: tuple[Array, ...]
    #: The dim along which the groups' own codes repeat the data.
    repeating_dim: Hashable


class Codes(NamedTuple):
    """For each value one of `n` numbers, or -1 to leave it out."""

    field: Field
    n: int
    parts: Parts | None = None


class Partial(NamedTuple):
    """Summaries, one per state, of only those slots that a part of the data touches."""

    slots: Array
    summaries: list[Array]


@dataclass(frozen=True)
class Job:
    """Summarise `operands` over `reduced`, into one slot per combination of `codes`."""

    sizes: Mapping[Hashable, int]
    reduced: tuple[Hashable, ...]
    operands: Mapping[Operand, Field]
    codes: tuple[Codes, ...]
    states: tuple[State, ...]
    finish: Finish

    @cached_property
    def kept(self) -> tuple[Hashable, ...]:
        return tuple(dim for dim in self.sizes if dim not in self.reduced)

    @cached_property
    def whole(self) -> set[Hashable]:
        """The dims that no tile or block may cut."""
        dims = {dim for state in self.states for dim in state.whole_dims}
        if any(state.needs_series for state in self.states):
            return dims | set(self.reduced)
        return dims

    @cached_property
    def depth(self) -> int:
        """How many values the largest array has for each of the job's, such as a case's members."""
        return max(
            1, *(prod(leaf.sizes.values()) // prod(self.sizes.values()) for leaf in self.leaves)
        )

    @property
    def n_slots(self) -> int:
        return prod(codes.n for codes in self.codes)

    @property
    def slot_bytes(self) -> int:
        """The size of the summaries of one slot of one cell."""
        return 8 * sum(state.n_fields for state in self.states)

    @cached_property
    def leaves(self) -> list[SourceArray]:
        fields = [*self.operands.values(), *(codes.field for codes in self.codes)]
        return list({id(leaf): leaf for field in fields for leaf in field.leaves()}.values())

    def with_leaves(self, leaves: Sequence[SourceArray], sizes: Mapping[Hashable, int]) -> "Job":
        """The same job on other arrays."""
        new = {id(old): leaf for old, leaf in zip(self.leaves, leaves, strict=True)}

        def swapped(field: Field) -> Field:
            return field.map_leaves(lambda leaf: new[id(leaf)])

        return replace(
            self,
            sizes=sizes,
            operands={name: swapped(field) for name, field in self.operands.items()},
            codes=tuple(Codes(swapped(codes.field), codes.n) for codes in self.codes),
        )


@dataclass(frozen=True)
class _FromParts:
    """Adds up the summaries of each group's parts, and then finishes as the job would have."""

    finish: Finish
    states: tuple[State, ...]
    #: The number of the slots along each of the codes, and which of those number the parts.
    slots: tuple[int, ...]
    axis: int
    of_group: tuple[Array, ...]

    @property
    def outputs(self) -> Sequence[Output]:
        return self.finish.outputs

    @property
    def cost(self) -> int:
        return self.finish.cost

    def _of_groups(self, state: State, summary: Array) -> Array:
        n_fields, _, *cells = summary.shape
        parts = np.moveaxis(summary.reshape(n_fields, *self.slots, -1), 1 + self.axis, 1)
        flat = parts.reshape(*parts.shape[:2], -1)
        groups = np.zeros((n_fields, len(self.of_group), flat.shape[2]))
        for group, members in enumerate(self.of_group):
            if len(members):
                groups[:, group] = state.pool(flat[:, members])[0]
        groups = groups.reshape(*groups.shape[:2], *parts.shape[2:])
        return np.moveaxis(groups, 1, 1 + self.axis).reshape(n_fields, -1, *cells)

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        return self.finish(list(map(self._of_groups, self.states, summaries)))


def in_parts(job: Job) -> Job:
    """The job with each value summed once, however many overlapping groups it is in."""
    for axis, codes in enumerate(job.codes):
        if (parts := codes.parts) is None or any(state.needs_series for state in job.states):
            continue
        others = [*job.operands.values(), *(c.field for c in job.codes if c is not codes)]
        if any(parts.repeating_dim in other.sizes for other in others):
            continue
        new_codes = (*job.codes[:axis], Codes(parts.field, parts.n), *job.codes[axis + 1 :])
        slots = tuple(each.n for each in new_codes)
        job = replace(
            job,
            sizes={dim: n for dim, n in job.sizes.items() if dim != parts.repeating_dim},
            reduced=tuple(dim for dim in job.reduced if dim != parts.repeating_dim),
            codes=new_codes,
            finish=_FromParts(job.finish, job.states, slots, axis, parts.of_group),
        )
    return job


def touched_slots(job: Job, present: Iterable[Array]) -> Array:
    """The slots of all combinations of the codes that are present."""
    slots = np.zeros(1, np.int64)
    for codes, used in zip(job.codes, present, strict=True):
        slots = (slots[:, None] * codes.n + used).ravel()
    return slots


def present_codes(values: Array) -> Array:
    return np.flatnonzero(np.bincount(values.ravel().astype(np.int64) + 1)[1:])


def summarise(job: Job, region: Region) -> Partial:
    """Read one tile and summarise it."""
    dims = tuple(job.sizes)
    done: dict[Any, Array] = {}
    with np.errstate(all="ignore"):
        arrays = {name: field.read(dims, region, done) for name, field in job.operands.items()}
        labels = [codes.field.read(dims, region, done) for codes in job.codes]
        present = [present_codes(values) for values in labels]
        parts = []
        for i, (codes, values, used) in enumerate(zip(job.codes, labels, present, strict=True)):
            renumbered = np.full(codes.n + 1, _NO_SLOT)
            renumbered[used] = np.arange(len(used)) * prod(map(len, present[i + 1 :]))
            parts.append(renumbered[values])
        slots = touched_slots(job, present)
        tile = Tile(
            shape=tuple(len(range(n)[region.get(dim, slice(n))]) for dim, n in job.sizes.items()),
            reduced=tuple(dim in job.reduced for dim in dims),
            operands=arrays,
            slots=tuple(parts),
            n_slots=len(slots),
            dims=dims,
        )
        return Partial(slots, [state.summarise(tile) for state in job.states])


def empty(states: Sequence[State], slots: Array, cells: Sequence[int]) -> Partial:
    return Partial(slots, [np.zeros((state.n_fields, len(slots), *cells)) for state in states])


def absorb(states: Sequence[State], total: Partial, part: Partial) -> None:
    """Merge `part` into `total`, which has all its slots."""
    same = len(part.slots) == len(total.slots)
    where: slice | Array = slice(None) if same else np.searchsorted(total.slots, part.slots)
    with np.errstate(all="ignore"):
        for state, into, summary in zip(states, total.summaries, part.summaries, strict=True):
            selected = into[:, where]
            state.merge(selected, summary)
            if not same:
                into[:, where] = selected


def merge(states: Sequence[State], *parts: Partial, slots: Array | None = None) -> Partial:
    """Several partials as one. They stay as they are, since dask may use them again."""
    slots = reduce(np.union1d, (part.slots for part in parts)) if slots is None else slots
    first, *rest = parts
    if len(first.slots) < len(slots):
        total, rest = empty(states, slots, first.summaries[0].shape[2:]), list(parts)
    else:
        total = Partial(slots, [s.copy() for s in first.summaries]) if rest else first
    for part in rest:
        absorb(states, total, part)
    return total


def finish(job: Job, *parts: Partial) -> list[Array]:
    """The results for the cells that all these partials share."""
    total = merge(job.states, *parts, slots=np.arange(job.n_slots))
    with np.errstate(all="ignore"):
        results = job.finish(total.summaries)
    cells = total.summaries[0].shape[2:]
    return [
        np.asarray(result, output.dtype).reshape(output.shape + cells)
        for result, output in zip(results, job.finish.outputs, strict=True)
    ]


@dataclass(frozen=True)
class Formulas:
    """Finishes a job with each metric's value per group."""

    metrics: tuple[Metric, ...]
    groups: tuple[int, ...]
    min_count: int = 1
    #: The sizes of the axes that metrics add.
    axes: Mapping[str, int] = field(default_factory=dict)
    is_weighted: bool = False
    cost = 0

    @cached_property
    def states(self) -> tuple[State, ...]:
        wanted = list(dict.fromkeys(in_one_pass([s for m in self.metrics for s in m.states])))
        covered = [s for s in wanted if any(o != s and o.covers(s) for o in wanted)]
        return tuple(state for state in wanted if state not in covered)

    def sources(self, metric: Metric) -> list[int]:
        """Which of `states` the metric reads."""
        covering = [[other.covers(state) for other in self.states] for state in metric.states]
        return [flags.index(True) for flags in covering] or [0]

    @property
    def outputs(self) -> list[Output]:
        whole = ("pairs",) if self.is_weighted else ("pairs", "cells")
        return [
            Output(
                (*(self.axes[d] for d in m.dims), *self.groups),
                np.int64 if m.counts in whole else np.float64,
            )
            for m in self.metrics
        ]

    def read(self, summaries: Sequence[Array]) -> list[Sums]:
        return [state.read(summary) for state, summary in zip(self.states, summaries, strict=True)]

    def value(self, metric: Metric, views: Sequence[Sums]) -> Array:
        inputs = [views[i] for i in self.sources(metric)]
        value = metric.formula(*inputs)
        if metric.counts == "cells" and not self.is_weighted and not np.iscomplexobj(value):
            return np.rint(value)
        if self.min_count > 1 and not metric.counts:
            return np.where(inputs[0].count.real < self.min_count, np.nan, value)
        return value

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        views = self.read(summaries)
        return [self.value(metric, views) for metric in self.metrics]
