"""What each side had, what matched, and what was converted or left out."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from html import escape
from typing import Any

import pandas as pd
import xarray as xr

from xassess.errors import shown, some


@dataclass(frozen=True)
class Extent:
    """The labels along one dim, or only their number."""

    size: int
    coordinate: xr.Variable | None = field(default=None, compare=False)

    @property
    def labels(self) -> "pd.Index[Any] | None":
        return None if self.coordinate is None else self.coordinate.to_index()

    def __str__(self) -> str:
        if (labels := self.labels) is None:
            return str(self.size)
        if self.size <= 3:
            return f"{self.size}: {some(labels)}"
        return f"{self.size}: {shown(labels[0])} ... {shown(labels[-1])}"


@dataclass(frozen=True)
class DimPairing:
    """One dim of the pairs. A side that lacks it has None."""

    pred: Extent | None
    obs: Extent | None
    matched: Extent
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pairing:
    """How a prediction was matched with observations."""

    title: str
    dims: dict[Hashable, DimPairing] = field(default_factory=dict)
    #: What concerns no single dim, such as converted units.
    notes: tuple[str, ...] = ()

    def _table(self) -> list[list[str]]:
        rows = [["dim", "pred", "obs", "matched"]]
        for dim, report in self.dims.items():
            extents = report.pred, report.obs, report.matched
            rows.append([str(dim), *(str(extent or "-") for extent in extents)])
        return rows

    def _remarks(self) -> list[str]:
        by_dim = [f"{dim}: {note}" for dim, report in self.dims.items() for note in report.notes]
        return [*by_dim, *self.notes]

    def __repr__(self) -> str:
        rows = self._table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n  ".join([self.title, *lines, *(f"- {remark}" for remark in self._remarks())])

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells)

        head, *body = self._table()
        rows = "".join(
            f"<tr>{cells}</tr>" for cells in [row(head, "th"), *(row(r, "td") for r in body)]
        )
        remarks = "".join(f"<li>{escape(remark)}</li>" for remark in self._remarks())
        return f"<div><b>{escape(self.title)}</b><table>{rows}</table><ul>{remarks}</ul></div>"
