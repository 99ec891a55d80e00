"""Figures of folds: who trains and who tests, and how far apart they lie."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from xassess.coords.axes import find_time
from xassess.coords.labels import factorize
from xassess.coords.places import Horizontal, find_horizontal
from xassess.drawing.canvas import COLOURS, Canvas, Drawn
from xassess.drawing.ground import MapLayout, as_points
from xassess.drawing.text import Ruler, breaks, number, with_units
from xassess.errors import InputError
from xassess.fields import Array
from xassess.folds.partition import Partition
from xassess.folds.samples import Samples, flatten

# The x and y coordinates, where the splitter names them.
AxisNames = tuple[Hashable | None, Hashable | None]
# One fold or several; None leaves the choice to the figure.
FoldChoice = int | Sequence[int] | None

#: Numbered from 0. A sample without a value has none.
ROLES = {"train": COLOURS[5], "buffer or unused": "0.45", "test": COLOURS[1]}
_LOOK: dict[str, Any] = {"cmap": ListedColormap(list(ROLES.values())), "vmin": -0.5, "vmax": 2.5}
_MAX_ROWS, _MAX_MAPS = 30, 12


def _roles(samples: Samples, partition: Partition, folds: Sequence[int], repeat: int) -> Array:
    splits = [repeat * partition.n_folds + fold for fold in folds]
    roles = [1 - np.int8(partition.train(split)) + partition.test(split) for split in splits]
    return np.where(samples.valid, roles, np.float32(np.nan))


def _by_key(roles: Array, keys: Array) -> tuple[Array, Array] | None:
    """The distinct keys and their roles, unless samples with one key have several."""
    codes, distinct = factorize(keys)
    used = (codes >= 0) & ~np.isnan(roles[0])
    by_key = np.full((len(roles), len(distinct)), np.nan, np.float32)
    by_key[:, codes[used]] = roles[:, used]
    return (distinct, by_key) if (by_key[:, codes[used]] == roles[:, used]).all() else None


def _timeline(labels: xr.DataArray, roles: Array, folds: Sequence[int], ax: Axes | None) -> Canvas:
    canvas, ruler = Canvas(xr.Dataset(), [], ax, (5.4, 0.9 + 0.16 * len(folds))), Ruler(labels)
    (ax,), x = canvas.axes, ruler.x
    half, holes = np.median(np.diff(x)) / 2 if len(x) > 1 else 0.5, breaks(x)
    # A step reaches to the middle between it and the next, but not into a hole.
    left, right = (
        np.r_[x[0] - half, (x[:-1] + x[1:]) / 2],
        np.r_[(x[:-1] + x[1:]) / 2, x[-1] + half],
    )
    left[holes], right[holes - 1] = x[holes] - half, x[holes - 1] + half
    for row, fold_roles in enumerate(np.nan_to_num(roles, nan=-1)):
        starts = np.union1d(np.flatnonzero(np.diff(fold_roles, prepend=-2)), holes)
        spans = np.c_[left[starts], right[np.r_[starts[1:], len(x)] - 1] - left[starts]]
        for role, (name, colour) in enumerate(ROLES.items()):
            bars: Any = spans[fold_roles[starts] == role]
            ax.broken_barh(bars, (row - 0.4, 0.8), facecolors=colour, label=name)
    ax.set_yticks(range(len(folds)), list(map(str, folds)))
    ax.set_ylim(len(folds) - 0.4, -0.6)
    ruler.mark(ax)
    canvas.label(ruler.name, "fold")
    return canvas


def _maps(where: Horizontal, roles: Array, folds: Sequence[int], ax: Axes | None) -> Canvas:
    if ax is not None and len(folds) > 1:
        raise InputError("Each fold is a map of its own, and ax= holds one: choose it with fold=.")
    ground = MapLayout(where)
    size = 0.75 * ground.size[0], 0.75 * ground.size[1]
    canvas = Canvas(xr.Dataset(coords={"fold": list(folds)}), ["fold"], ax, size)
    points = {} if ground.is_mesh else {"linewidths": 0, "s": np.clip(3000 / roles[0].size, 3, 40)}
    for panel, values in zip(canvas.axes, roles, strict=True):
        ground.fill(panel, values.reshape(ground.x.shape), **_LOOK, **points)
        panel.set_facecolor("white")
    ground.label(canvas)
    return canvas


def _layouts(samples: Samples, axes: AxisNames) -> list[xr.DataArray | Horizontal]:
    """The times and places that samples might be drawn at, first those that the folds go by."""
    frame = samples.frame
    time = find_time(frame)
    where = find_horizontal(frame, *axes)
    if where is not None and where.x.name not in samples.keys:
        projected = find_horizontal(frame, *axes, prefer_projected=True)
        where = projected if projected and projected.x.name in samples.keys else where
    when = None if time is None else frame[time]
    found = [when, where] if time in samples.keys else [where, when]
    if len(samples.sizes) == 1:
        found += [frame[dim] for dim in samples.sizes]
    return [layout for layout in found if layout is not None]


def _chosen(fold: FoldChoice, n_folds: int, most: int) -> list[int]:
    if fold is None:
        return np.linspace(0, n_folds - 1, min(n_folds, most)).round().astype(int).tolist()
    folds = np.ravel(fold)
    if folds.dtype.kind not in "iu" or not np.isin(folds, range(n_folds)).all():
        raise InputError(f"fold= takes numbers from 0 to {n_folds - 1}, not {fold!r}.")
    return folds.tolist()


def _drawn(
    samples: Samples,
    partition: Partition,
    axes: AxisNames,
    fold: FoldChoice,
    repeat: int,
    ax: Axes | None,
) -> tuple[Canvas, list[int]]:
    def roles_of(most: int) -> tuple[list[int], Array]:
        folds = _chosen(fold, partition.n_folds, most)
        return folds, _roles(samples, partition, folds, repeat)

    sizes = dict(samples.sizes)
    for layout in _layouts(samples, axes):
        folds, roles = roles_of(_MAX_MAPS if isinstance(layout, Horizontal) else _MAX_ROWS)
        if isinstance(layout, xr.DataArray):
            if found := _by_key(roles, flatten(layout.variable, sizes)):
                labels = xr.DataArray(found[0], name=layout.name, attrs=layout.attrs)
                return _timeline(labels, found[1], folds, ax), folds
        elif layout.is_grid and set(layout.dims) == set(sizes):
            shaped = xr.Variable(("fold", *sizes), roles.reshape(-1, *sizes.values()))
            return _maps(layout, shaped.transpose("fold", *layout.dims).values, folds, ax), folds
        else:
            x, y = (flatten(axis.variable, sizes) for axis in (layout.x, layout.y))
            if found := _by_key(roles, x + 1j * y):
                return _maps(as_points(found[0], layout), found[1], folds, ax), folds
    # Neither time nor place decides alone: the last dim runs across, and all others down.
    folds, roles = roles_of(_MAX_MAPS)
    *down, across = sorted(sizes, key=lambda dim: dim == find_time(samples.frame))
    shaped = xr.Variable(("fold", *sizes), roles.reshape(-1, *sizes.values()))
    roles = shaped.transpose("fold", *down, across).values.reshape(len(folds), -1, sizes[across])
    canvas = Canvas(xr.Dataset(coords={"fold": folds}), ["fold"], ax, (3.4, 2))
    for panel, values in zip(canvas.axes, roles, strict=True):
        panel.imshow(values, aspect="auto", interpolation="nearest", **_LOOK)
    canvas.label(f"position along {across}", f"position along {', '.join(map(str, down))}")
    return canvas, folds


def draw_folds(
    samples: Samples,
    partition: Partition,
    axes: AxisNames,
    fold: FoldChoice,
    repeat: int,
    ax: Axes | None,
) -> Drawn:
    if repeat not in range(len(partition.labels)):
        raise InputError(f"repeat= is from 0 to {len(partition.labels) - 1}, not {repeat!r}.")
    canvas, folds = _drawn(samples, partition, axes, fold, repeat, ax)
    canvas.legend([(Patch(color=colour), name) for name, colour in ROLES.items()])
    remarks = []
    if len(folds) < partition.n_folds:
        remarks.append(f"{len(folds)} of {partition.n_folds:,} folds")
    if len(partition.labels) > 1:
        remarks.append(f"repeat {repeat}")
    if remarks and canvas.is_own:
        canvas.figure.suptitle(", ".join(remarks), fontsize="medium")
    return canvas.drawn


def draw_distances(distances: xr.Dataset, ax: Axes | None) -> Drawn:
    canvas, units = Canvas(xr.Dataset(), [], ax), distances.cv.attrs.get("units")
    (ax,), scale = canvas.axes, 1000 if units == "m" and distances.target.max() > 5000 else 1
    units = "km" if scale > 1 else units
    held_out = list(distances.cv) if "repeat" in distances.dims else [distances.cv]
    entries = []
    for name, arrays, colour, style in [
        ("area to samples", [distances.target], "black", "-"),
        ("test to training samples", held_out, COLOURS[1], "-"),
        ("sample to sample", [distances.loo], COLOURS[0], "--"),
    ]:
        look: dict[str, Any] = {"color": colour, "linestyle": style, "label": name}
        known = [array.values[np.isfinite(array.values)] / scale for array in arrays]
        alpha = len(arrays) ** -0.3
        lines = [ax.ecdf(values, alpha=alpha, **look) for values in known if values.size]
        if lines:
            entries.append((lines[0], name))
    mean = ", mean of repeats" if len(held_out) > 1 else ""
    w = f"W = {number(distances.w.mean().item() / scale)} {units or ''}".strip() + mean
    ax.legend(*zip(*entries, strict=True), title=w, loc="lower right", frameon=False)
    ax.set_xlim(left=0)
    canvas.label(with_units("distance to the nearest", units), "share within that distance")
    return canvas.drawn
