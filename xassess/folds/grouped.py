"""Splitters that leave out given groups, or single samples."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from xassess.coords.axes import find_axis, find_time, variables_of
from xassess.coords.places import find_horizontal
from xassess.coords.units import conversion
from xassess.errors import InputError
from xassess.folds.blocks import Blocks, BlockSplitter, compact
from xassess.folds.partition import Partition
from xassess.folds.places import Places, check_length
from xassess.folds.random import KFold
from xassess.folds.samples import Samples
from xassess.folds.source import Column, Dims, Source, column, variable_behind
from xassess.folds.spatial import leave_places_out
from xassess.folds.splitter import Division, Splitter
from xassess.folds.temporal import TimeBlocks, also_by_valid_time, starts_among


@dataclass(frozen=True, repr=False)
class _By:
    by: Column | Sequence[Column]


@dataclass(frozen=True, repr=False)
class Groups(BlockSplitter, _By):
    """Folds of whole groups, such as stations, years or catchments.

    Parameters
    ----------
    by
        A name such as "site" or "time.year", a DataArray of labels, or a list of these.
    n_folds
        The number of folds. By default one group is left out at a time.
    assign, stratify, seed, repeats
        As in `SpaceBlocks`.

    Samples without a label are neither tested nor trained on. Groups of a forecast's starts are
    never trained on if valid at a time that is tested.
    """

    n_folds: int | None = None

    def _divide(self, source: Source) -> Division:
        groupers: list[Any] = list(self.by) if isinstance(self.by, list | tuple) else [self.by]
        columns = [column(source.obj, by, "by") for by in groupers]
        dims = [dim for labels in columns for dim in labels.dims]
        behind = [variable_behind(source.obj, by) for by in groupers]
        names = [name for name in dict.fromkeys(behind) if name is not None]
        if None in behind:
            names += [
                by.name for by in groupers if getattr(by, "name", None) in variables_of(source.obj)
            ]
            samples = Samples.along(source, dims, names)
        else:
            samples = Samples.of(source, dims, names)
        codes = [samples.codes(labels, "by=") for labels in columns]
        known = np.logical_and.reduce([code >= 0 for code in codes])
        if not known.any():
            raise InputError("All labels of by= are missing. Name another variable.")
        rows, group = slice(None) if known.all() else known, np.zeros(0, np.intp)
        for code in codes:
            group = compact(group * (code.max() + 1) + code[rows])[1] if group.size else code[rows]
        valid = None if samples.valid.all() else samples.valid[rows]
        weights = np.bincount(group, valid).astype(np.int64)
        blocks = Blocks(group, weights, "group(s)", "Use fewer folds, or a finer by=.")
        withhold = also_by_valid_time(source, samples, starts_among(source, samples))
        return self._partition(source, samples, known, blocks, withhold)


@dataclass(frozen=True, repr=False)
class LeaveOneOut(Splitter):
    """One fold for each valid sample.

    Parameters
    ----------
    buffer
        A length ("5 km") leaves out one place at a time and does not train within that distance.
        A duration ("10D") does the same with time steps. A number is in the coordinates' units, or
        in steps, where the data or `dim` leave one reading.
    dim
        The dim or dims to split. By default all of them, so that each value is a sample.
    x, y
        The coordinates, where names and CF attributes do not say.
    """

    buffer: Any = None
    _: KW_ONLY
    dim: Dims = None
    x: Hashable | None = None
    y: Hashable | None = None

    def _divide(self, source: Source) -> Division:
        if self.buffer is None:
            samples = Samples.along(source, source.dims_to_split(self.dim))
            if (n := np.count_nonzero(samples.valid)) < 2:
                raise InputError("LeaveOneOut needs at least 2 valid samples. Check dim=.")
            if (starts := starts_among(source, samples)) is not None:
                return TimeBlocks(None, dim=starts)._divide(source)
            labels = np.where(samples.valid, np.cumsum(samples.valid) - 1, -1).astype(np.int32)
            return samples, Partition.build(int(n), labels[None]), f"{n:,} samples"
        dims = None if self.dim is None else source.dims_to_split(self.dim)
        if not self._in_space(source, dims):
            if dims is not None and len(dims) > 1:
                raise InputError(f"A buffer in time needs one dim, not dim={self.dim!r}.")
            return TimeBlocks(None, buffer=self.buffer, dim=dims and dims[0])._divide(source)
        check_length(self.buffer, "buffer", may_be_zero=True)
        places = Places(source, self.x, self.y)
        if dims is not None and set(dims) != set(places.samples.sizes):
            raise InputError(
                f"buffer={self.buffer!r} is a distance, but {places.names} do not lie along "
                f"dim={self.dim!r}. Leave out dim=, or give a duration."
            )
        return leave_places_out(places, places.distance(self.buffer, "buffer"))

    def _for_estimators(self) -> Splitter:
        """A search that left out each row in turn would take as many fits as there are rows."""
        return KFold(dim=self.dim) if self.buffer is None else self

    def _in_space(self, source: Source, dims: tuple[Hashable, ...] | None) -> bool:
        if isinstance(self.buffer, str):
            return conversion(self.buffer, "m") is not None
        if not isinstance(self.buffer, int | float | np.integer | np.floating) or isinstance(
            self.buffer, np.timedelta64
        ):
            return False
        obj = source.obj
        axes, time = find_horizontal(obj, self.x, self.y), find_time(obj) or find_axis(obj, "init")
        in_space = axes is not None and (dims is None or set(dims) == set(axes.dims))
        in_time = time is not None and (dims is None or dims == obj[time].dims)
        if in_space and in_time and self.x is None:
            raise InputError(
                f"buffer={self.buffer!r} could be a distance or a number of steps. Write it like "
                "'5 km' or '10D', or say which with dim=, or with x= and y=."
            )
        return in_space
