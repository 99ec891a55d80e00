"""The classes of a pair: which there are, in which order, and how each side spells them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from xassess.coords.labels import as_label, require_one_spelling
from xassess.engine.anomalies import Climate
from xassess.engine.groups import By, Given
from xassess.engine.terciles import OwnQuantiles
from xassess.engine.thresholds import AS_ONE_EVENT, SideDtype, against_cut, in_precision_of
from xassess.errors import InputError, examples, shown
from xassess.fields import Array, Field, MappedArray, as_array, stack, with_gap_code
from xassess.pairing.operands import conform
from xassess.pairing.pair import Pair
from xassess.pairing.side import Side, in_units_of
from xassess.statistics.labels import distinct, number_bins, number_labels
from xassess.threads import each, n_threads

MAX_CLASSES = 2000
LABEL, EDGE = "label", "__edge__"
_LABELS_AT_ONCE = 2**21


@dataclass(frozen=True)
class ClassRule:
    """What `.classes` was given."""

    labels: tuple[Any, ...] | None = None
    #: The cuts between classes, along `EDGE`.
    edges: Side | None = None
    guards: tuple[Any, ...] = ()
    quantiles: OwnQuantiles | None = None

    @property
    def cuts_numbers(self) -> bool:
        return self.edges is not None or self.quantiles is not None


def _in_precision(dtype: SideDtype, edges: Array) -> Array:
    if (np.diff(edges, axis=0) < 0).any():
        raise InputError("edges= must rise from one to the next.")
    return in_precision_of(dtype, edges)


def _stacked_edges(pair: Pair, edges: Sequence[Given]) -> tuple[Side, tuple[Any, ...]]:
    """Edges of which some vary by cell."""
    conformed = [conform(pair, edge, "edges") for edge in edges]
    sides = [in_units_of(side, pair.obs, pair.options.units)[0] for side, _ in conformed]
    listed = stack([side.field for side in sides], EDGE)
    guards = tuple(guard for _, edge_guards in conformed for guard in edge_guards)
    return replace(sides[0], field=listed, frame=xr.Dataset(), dtype=np.dtype(float)), guards


def _find_edges(pair: Pair, edges: Given) -> tuple[Side, tuple[Any, ...]]:
    if isinstance(edges, list | tuple) and any(isinstance(edge, xr.DataArray) for edge in edges):
        return _stacked_edges(pair, edges)
    if not isinstance(edges, xr.DataArray):
        values = np.atleast_1d(np.asarray(edges))
        if values.dtype.kind not in "iuf" or values.ndim > 1 or not (np.diff(values) > 0).all():
            raise InputError(
                f"edges= must be numbers that rise from one to the next, not {edges!r}."
            )
        edges = xr.DataArray(values[np.isfinite(values)].astype(np.float64), dims=EDGE)
    side, guards = conform(pair, edges, "edges", may_add_dims=True)
    added = [dim for dim in side.sizes if dim not in pair.sizes]
    if len(added) != 1:
        raise InputError(
            f"edges= needs one dim of its own to list the edges along, but has {added}."
        )
    return in_units_of(side.rename({added[0]: EDGE}), pair.obs, pair.options.units)[0], guards


def _at_quantiles(
    pair: Pair, quantiles: ArrayLike, by: By, labels: tuple[Any, ...] | None
) -> ClassRule:
    levels = np.atleast_1d(np.asarray(quantiles, float))
    if not (np.diff(np.r_[0, levels, 1]) > 0).all() or len(levels) >= MAX_CLASSES:
        raise InputError(
            f"quantiles= must rise from above 0 to below 1, as [1/3, 2/3] do, not {quantiles!r}."
        )
    if labels is not None and len(labels) != len(levels) + 1:
        raise InputError(f"quantiles= makes {len(levels) + 1} classes, and labels= must name each.")
    cuts = OwnQuantiles(tuple(levels.tolist()), Climate.of(pair, by))
    return ClassRule(labels or tuple(range(len(levels) + 1)), quantiles=cuts)


def find_rule(
    pair: Pair, edges: Given | None, labels: Any, quantiles: ArrayLike | None = None, by: By = None
) -> ClassRule:
    if labels is not None:
        labels = tuple(
            map(
                as_label,
                [labels] if isinstance(labels, str) else np.asarray(labels, object).tolist(),
            )
        )
        if len(set(labels)) < len(labels) or not 0 < len(labels) <= MAX_CLASSES:
            raise InputError(
                f"labels= takes 1 to {MAX_CLASSES:,} classes, each once, not {examples(labels, 8)}."
            )
    if quantiles is not None:
        if edges is not None:
            raise InputError("Give edges= or quantiles=, not both.")
        return _at_quantiles(pair, quantiles, by, labels)
    if edges is None:
        return ClassRule(labels)
    side, guards = _find_edges(pair, edges)
    n = side.sizes[EDGE] + 1
    if n > MAX_CLASSES or (labels is not None and len(labels) != n):
        raise InputError(
            f"edges= makes {n:,} classes, one below the first edge and one from each on. There may "
            f"be {MAX_CLASSES:,} at most, and labels= must name each."
        )
    return ClassRule(labels, side, guards)


def has_shares(side: Side, obs: Side) -> bool:
    """Whether a side holds the probabilities of classes, along a dim of their labels."""
    is_labelled = LABEL in side.sizes and LABEL in side.frame and LABEL not in obs.sizes
    return is_labelled and side.holds_numbers


def against_edges(side: Side, edges: Field) -> Field:
    return against_cut(side, edges.take(EDGE, xr.Variable((), 0)))


def _flags(sides: Sequence[Side]) -> dict[Any, Any]:
    """What each flag value means to the first side that has it."""
    return {value: name for side in reversed(sides) for value, name in side.flags.items()}


def _declared(side: Side) -> list[Any]:
    if isinstance(side.dtype, pd.CategoricalDtype):
        return list(map(as_label, side.dtype.categories.tolist()))
    return [False, True] if side.dtype.kind == "b" else list(side.flags.values())


def _ending_in_label(labels: list[Any], side: Side) -> tuple[Any, ...]:
    """Order two classes so that the one a side was selected for (``.sel(label=0)``) is last."""
    chosen = side.frame.variables.get(LABEL)
    if chosen is None or chosen.ndim:
        return tuple(labels)
    is_first = as_label(chosen.values.item()) == labels[0]
    return tuple(labels[::-1] if is_first else labels)


def _found(sides: Sequence[Side], further: Sequence[Any]) -> set[Any]:
    """The labels that occur, and the `further` ones. This computes chunked sides, in one pass."""
    search = partial(distinct, most=MAX_CLASSES)
    parts: list[list[Any]] = []
    for side in sides:
        array = as_array(with_gap_code(side.field)[0])
        if isinstance(array, np.ndarray):
            array = np.atleast_1d(array)
            pieces = np.array_split(array, min(array.size // _LABELS_AT_ONCE + 1, len(array)))
            parts.append(list(each(search, pieces, n_threads() if len(pieces) > 1 else 1)))
        else:
            import dask

            parts.append([dask.delayed(search)(block) for block in array.to_delayed().flat])
    if any(side.field.is_lazy for side in sides):
        parts = list(dask.compute(*parts))
    # Where sides write a class in other capitals, the first side's spelling stands.
    spellings: dict[Any, Any] = {}
    for side, found in zip(sides, parts, strict=True):
        labels = sorted(set().union(*found) - {with_gap_code(side.field)[1]}, key=str)
        require_one_spelling(labels, side.label)
        for label in labels:
            spellings.setdefault(label.casefold() if isinstance(label, str) else label, label)
    return {*spellings.values(), *further}


@dataclass(frozen=True)
class ClassSet:
    labels: tuple[Any, ...]
    is_ordered: bool
    rule: ClassRule

    @classmethod
    def of(cls, rule: ClassRule, sides: Sequence[Side]) -> "ClassSet":
        if rule.labels is not None:
            return cls(rule.labels, True, rule)
        if rule.edges is not None:
            classed = [side for side in sides if side.holds_classes]
            n = rule.edges.sizes[EDGE] + 1
            held = cls.of(ClassRule(), classed) if classed else None
            if held and (len(held.labels) != n or not held.is_ordered):
                raise InputError(
                    f"{classed[0].label} holds the classes {examples(held.labels, 8)}. Say with "
                    f"labels= which stands for each of the {n} bins of edges=, from low to high."
                )
            return cls(held.labels if held else _bin_names(rule.edges), True, rule)
        flags = _flags(sides)
        shared = [
            as_label(x)
            for s in sides
            if has_shares(s, sides[0])
            for x in s.frame[LABEL].values.tolist()
        ]
        sides = [side for side in sides if not has_shares(side, sides[0])]
        declared = list(dict.fromkeys(label for side in sides for label in _declared(side)))
        found = {flags.get(x, x) for x in _found([s for s in sides if not _declared(s)], shared)}
        others = found - set(declared)
        if len(_declared(sides[0])) == 2 and any(isinstance(x, float) for x in others):
            # Fractions beside two stated classes are probabilities of the second.
            return cls(_ending_in_label(declared[:2], sides[-1]), True, rule)
        spelt = {label.casefold() for label in declared if isinstance(label, str)}
        others = {x for x in others if not (isinstance(x, str) and x.casefold() in spelt)}
        if not 0 < len(declared) + len(others) <= MAX_CLASSES:
            raise InputError(
                f"{sides[0].label} and the prediction hold "
                f"{'no' if not found else f'over {MAX_CLASSES:,}'} distinct labels. Cut numbers "
                "into classes with .classes(edges=[...])."
            )
        labels = [*declared, *others]
        are_numbers = not any(isinstance(label, str) for label in labels)
        if others and not are_numbers and not all(isinstance(label, str) for label in labels):
            raise InputError(
                f"The classes mix text and numbers ({examples(sorted(labels, key=str), 8)}). Give "
                "both sides one kind of label: by pd.to_numeric for numbers that are text, else by "
                "CF flag_values and flag_meanings. If the prediction is the probability of one "
                f"class, pass {AS_ONE_EVENT}."
            )
        is_stated = not others and any(
            side.flags or getattr(side.dtype, "ordered", False) for side in sides
        )
        labels = sorted(labels) if are_numbers and not is_stated else [*declared, *sorted(others)]
        return cls(tuple(labels), are_numbers or is_stated, rule)

    def require_order(self) -> None:
        if not self.is_ordered:
            raise InputError(
                f"This needs the order of the classes {examples(self.labels, 8)}. "
                "Give it with .classes(labels=[lowest, ..., highest])."
            )

    def require_two(self) -> None:
        if len(self.labels) != 2:
            raise InputError(
                "This score is of one event: choose a class with .event('==', label). If the "
                f"prediction is the probability of one class, pass {AS_ONE_EVENT}."
            )

    def number_of(self, label: Hashable, sides: Sequence[Side]) -> int:
        """The class that a label of probabilities stands for, be it a flag's value or meaning."""
        flags = _flags(sides)
        if (name := label if label in self.labels else flags.get(label)) not in self.labels:
            raise InputError(
                f"There is a probability of {label!r}, which is not among the classes "
                f"({examples(self.labels, 8)})."
            )
        return self.labels.index(name)

    def edges_of(self, side: Side) -> Field | None:
        """The edges that cut this side, if any, in its own precision."""
        if self.rule.edges is None or side.holds_classes:
            return None
        return MappedArray(partial(_in_precision, side.dtype), (self.rule.edges.field,))

    def numbers(self, side: Side, sides: Sequence[Side]) -> Field:
        """The side's values as class numbers. Without flags of its own, it takes the others'."""
        if self.rule.quantiles is not None and "flag_values" in side.attrs:  # numbered already
            return side.field
        if (edges := self.edges_of(side)) is not None:
            return MappedArray(number_bins, (against_edges(side, edges), edges), (EDGE,))
        number = {label: i for i, label in enumerate(self.labels)}
        flags = side.flags or _flags(sides)
        if side.holds_numbers and (
            by_flag := {v: number[name] for v, name in flags.items() if name in number}
        ):
            number = by_flag
        field, code = with_gap_code(side.field)
        known: dict[Any, float] = {**number} if code is None else {**number, code: np.nan}
        return MappedArray(
            partial(number_labels, [*known], [*known.values()], side.label), (field,)
        )

    def coords(self, dim: Hashable) -> dict[Hashable, Any]:
        coords: dict[Hashable, Any] = {dim: list(self.labels)}
        if (edges := plain_edges(self.rule.edges)) is not None:
            coords[f"{dim}_left"], coords[f"{dim}_right"] = (dim, edges[:-1]), (dim, edges[1:])
        return coords


def plain_edges(edges: Side | None) -> Array | None:
    """The edges from -inf to inf, if all cells share them."""
    if edges is None or len(edges.sizes) > 1 or edges.field.is_lazy:
        return None
    return np.r_[-np.inf, edges.variable().values, np.inf]


def _bin_names(edges: Side) -> tuple[Any, ...]:
    values = plain_edges(edges)
    names = [] if values is None else [f"[{shown(a)}, {shown(b)})" for a, b in pairwise(values)]
    n = edges.sizes[EDGE] + 1
    return tuple(names if len(set(names)) == n else range(n))
