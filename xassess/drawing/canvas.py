"""Where figures are drawn: one Axes or panels, with their series, legends and colour bars."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, prod
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from xarray.plot import FacetGrid

from xassess.drawing.text import literal, position
from xassess.errors import InputError, examples

Drawn = Axes | FacetGrid
MAX_PANELS = 48
#: Okabe and Ito's colours, which stay apart under every common colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP<X>*"
GUIDE: dict[str, Any] = {"color": "0.35", "linewidth": 0.8, "linestyle": "--"}
_SEASONS = ["DJF", "MAM", "JJA", "SON"]


@dataclass(frozen=True)
class Picture:
    """A figure's numbers, which may be lazy, and how to draw them once they are computed."""

    data: xr.Dataset
    draw: Callable[[xr.Dataset, Axes | None], Drawn]
    #: The dims that become panels.
    panels: Sequence[Hashable] = ()

    def selected(self, sel: Mapping[Any, Any] | None) -> "Picture":
        return replace(self, data=selected(self.data, sel, self.panels))

    def show(self, ax: Axes | None) -> Drawn:
        data = labelled(self.data)
        require_room(data, self.panels, ax)
        return self.draw(data.compute(), ax)


def selected(
    data: xr.Dataset, sel: Mapping[Any, Any] | None, dims: Sequence[Hashable]
) -> xr.Dataset:
    """With these labels only. A dim stays, so that titles still name it."""
    lists = {
        dim: labels if isinstance(labels, slice) or np.ndim(labels) else [labels]
        for dim, labels in (sel or {}).items()
    }
    try:
        return labelled(data).sel(lists)
    except (KeyError, ValueError, TypeError) as error:
        known = "; ".join(f"{dim}: {examples(data[dim].values)}" for dim in dims)
        raise InputError(
            f"sel={sel!r} is not among the figure's labels ({known or 'it has no panels'})."
        ) from error


def labelled(data: xr.Dataset) -> xr.Dataset:
    """With labels on every dim, and with seasons in the order of the year."""
    data = data.assign_coords({d: np.arange(n) for d, n in data.sizes.items() if d not in data})
    if "season" in data.dims and set(seasons := data.season.values.tolist()) <= set(_SEASONS):
        return data.sel(season=sorted(seasons, key=_SEASONS.index))
    return data


def others(data: xr.Dataset | xr.DataArray, *drawn_dims: Hashable) -> list[Hashable]:
    """The dims beside a figure's own, with `model` first."""
    dims = [dim for dim in data.dims if dim not in drawn_dims and dim != "stat"]
    return sorted(dims, key=lambda dim: dim != "model")


def require_room(data: xr.Dataset, dims: Sequence[Hashable], ax: Axes | None) -> None:
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax= takes one matplotlib Axes, not {type(ax).__name__}.")
    n = prod(data.sizes[dim] for dim in dims)
    if n > (MAX_PANELS if ax is None else 1):
        dim = max(dims, key=lambda dim: data.sizes[dim])
        room = f"the limit is {MAX_PANELS}" if ax is None else "ax= holds one"
        raise InputError(
            f"This figure has {n:,} panels, along {examples(dims)}, and {room}. Choose with "
            f"sel={{{dim!r}: ...}}, pool a dim of the data by adding it to dim=, or leave out "
            "a groupby."
        )


def slices(data: xr.Dataset, dims: Sequence[Hashable]) -> Iterator[xr.Dataset]:
    for index in np.ndindex(*(data.sizes[dim] for dim in dims)):
        yield data.isel(dict(zip(dims, index, strict=True)))


def styles(data: xr.Dataset, dims: Sequence[Hashable]) -> list[dict[str, Any]]:
    """A look for each of the `slices`. Many numbered ones, such as leads, get a ramp."""
    n = prod(data.sizes[dim] for dim in dims)
    if n > len(COLOURS) and data[dims[0]].dtype.kind in "iufmM":
        ramp = plt.get_cmap("viridis")(np.linspace(0, 0.9, n))
        return [{"color": tuple(rgba), "marker": "o", "linestyle": "-"} for rgba in ramp]
    return [
        {
            "color": COLOURS[i % len(COLOURS)],
            "marker": MARKERS[i % len(MARKERS)],
            "linestyle": ("-", "--", ":", "-.")[i // len(COLOURS) % 4],
        }
        for i in range(n)
    ]


class Canvas:
    """One Axes for each position along `dims`. `size` is that of a panel, in inches."""

    def __init__(
        self,
        data: xr.Dataset,
        dims: Sequence[Hashable],
        ax: Axes | None,
        size: tuple[float, float] = (4.6, 3.2),
    ) -> None:
        require_room(data, dims, ax)
        self.parts = list(slices(data, dims))
        self.is_own, self.size = ax is None, size
        self.drawn: Drawn
        if len(self.parts) == 1:
            self.size = (1.25 * size[0], 1.25 * size[1])
            figsize = self.size[0], self.size[1] + 0.3
            self.drawn = ax or plt.subplots(figsize=figsize, layout="compressed")[1]
            self.axes = [self.drawn]
        else:
            self.drawn = self._grid(data, [dim for dim in dims if data.sizes[dim] > 1])
            self.axes = list(self.drawn.axs.flat)[: len(self.parts)]
        self.figure: Any = self.axes[0].figure
        for panel, part in self:
            if dims:
                panel.set_title(literal(position(part, dims), int(10 * size[0])), fontsize="medium")

    def _grid(self, data: xr.Dataset, dims: list[Hashable]) -> FacetGrid:
        n, most = len(self.parts), max(int(11 / self.size[0]), 1)
        if n > 4 * most:
            most += 1
        columns = data.sizes[dims[-1]]
        layout: dict[str, Any] = {"row": dims[0], "col": dims[-1]}
        if len(dims) != 2 or columns > most + 1:
            columns = ceil(n / ceil(n / most))
            layout = {"col": dims[0] if len(dims) == 1 else "panel", "col_wrap": columns}
            data = data if len(dims) == 1 else data.stack(panel=dims)
        size = columns * self.size[0], ceil(n / columns) * (self.size[1] + 0.2) + 0.3
        grid = FacetGrid(data, figsize=size, **layout)
        grid.fig.set_layout_engine("constrained")
        for i in range(n, grid.axs.size):
            grid.axs.flat[i].set_visible(False)
            grid.axs.flat[i - columns].tick_params(labelbottom=True)
        return grid

    def __iter__(self) -> Iterator[tuple[Axes, xr.Dataset]]:
        return zip(self.axes, self.parts, strict=True)

    def label(self, x: str, y: str) -> None:
        width = self.size[0]
        if len(self.axes) == 1:
            self.axes[0].set(xlabel=literal(x, int(11 * width)), ylabel=literal(y, self._tall))
        else:
            self.figure.supxlabel(literal(x, int(11 * width) * 2), fontsize="medium")
            self.figure.supylabel(literal(y, self._tall), fontsize="medium")

    @property
    def _tall(self) -> int:
        """How many letters fit along the figure's side."""
        return max(int(10 * (self.figure.get_figheight() if self.is_own else 3.5)), 22)

    def widen(self, inches: float) -> None:
        if self.is_own:
            self.figure.set_figwidth(self.figure.get_figwidth() + inches)

    def legend(self, entries: Sequence[tuple[Artist, str]]) -> None:
        """Beside the panels, where it hides nothing. Of very many entries it shows a selection."""
        entries = [(handle, literal(name, 28)) for handle, name in entries if name]
        if not entries:
            return
        handles, names = zip(*entries[:: ceil(len(entries) / 40)], strict=True)
        rows = "\n".join(names).split("\n")
        columns = ceil((len(rows) + len(names) / 2) / (0.65 * self._tall))
        self.widen(columns * (0.7 + 0.07 * max(map(len, rows))))
        options = {"frameon": False, "fontsize": "small", "ncols": columns}
        if self.is_own:
            self.figure.legend(handles, names, loc="outside right center", **options)
        else:
            self.axes[0].legend(
                handles, names, loc="upper left", bbox_to_anchor=(1.02, 1), **options
            )

    def colorbar(self, artist: ScalarMappable, name: str, **options: Any) -> None:
        self.widen(0.9)
        height = self.figure.get_figheight()
        self.figure.colorbar(
            artist,
            ax=self.axes,
            label=literal(name, min(self._tall, 45), 4),
            shrink=min(0.9, 4.5 / height),
            **options,
        )


def note(ax: Axes, text: str) -> None:
    """Text in the upper left corner."""
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 2}
    ax.text(0.03, 0.97, text, transform=ax.transAxes, va="top", fontsize="small", bbox=box)
