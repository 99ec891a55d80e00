"""The report: gather all its parts, compute them together, and write the page.

Every text passes through `escape`, and the page loads nothing from elsewhere.
"""

import shutil
from base64 import b64encode
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from html import escape
from io import BytesIO
from itertools import islice
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask
import matplotlib.pyplot as plt
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tqdm.auto import tqdm
from tqdm.dask import TqdmCallback

from xassess.bootstrap.statements import POPULATION, TOO_SHORT, of_few_units, too_short
from xassess.drawing.canvas import Picture, labelled, others, slices
from xassess.drawing.text import number, short, with_units
from xassess.errors import InputError, shown
from xassess.plans import Plans
from xassess.plots import scorecard
from xassess.plots.contents import Contents, Recipe, listed, paragraph, span, thinned
from xassess.plots.subject import Subject
from xassess.scoring import Baseline
from xassess.threads import current_client

_DPI = 130
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white; margin: 0 auto;
  max-width: 68rem; padding: 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; line-height: 1.25 }
h2 { font-size: 1.3rem; border-bottom: 2px solid #0072b2; margin-top: 2.5rem }
h3 { font-size: 1.1rem; margin: 2rem 0 .5rem }
p, ul { max-width: 48rem }
.wide { overflow: auto }
.wide:has(.scores) { max-height: 90vh }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums;
  overflow-wrap: normal }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #ddd; text-align: left }
thead th { position: sticky; top: 0; background: #f2f2f2 }
tbody th { font-weight: normal }
.scores { width: max-content }
.scores th { max-width: min(24rem, 40vw) }
.scores td { white-space: nowrap }
figure { margin: 1.5rem 0; break-inside: avoid }
figcaption { font-weight: 600 }
img { display: block; max-width: 100%; height: auto }
@media (max-width: 40rem) { table { font-size: .8rem } th, td { padding: .25rem .4rem } }
@media print { .wide:has(.scores) { max-height: none } img { min-width: 0 !important } }
"""
_MAX_ROWS = 500
_QUIET_SECONDS = 2
_SHORT_MARK = " †"


def tag(name: str, text: object) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"


def table(head: Sequence[str], rows: Iterable[Sequence[str]], n_labels: int) -> str:
    """The first `n_labels` cells of a row name it."""
    body = "".join(
        f"<tr>{''.join(tag('th' if i < n_labels else 'td', x) for i, x in enumerate(row))}</tr>"
        for row in rows
    )
    top = "".join(tag("th", name) for name in head)
    return wide(f'<table class="scores"><thead><tr>{top}</tr></thead><tbody>{body}</tbody></table>')


def wide(html: str) -> str:
    """What scrolls sideways on a phone, so that the page does not."""
    return f'<div class="wide">{html}</div>'


def image(figure: Figure, caption: str) -> str:
    figure.savefig(png := BytesIO(), format="png", dpi=_DPI)
    inches = figure.get_figwidth()
    # A figure that is too wide to be read on a phone scrolls instead.
    size = f'width="{inches * 96:.0f}" style="min-width:{inches * 34:.0f}px"'
    source = f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"
    picture = wide(f'<img alt="{escape(caption)}" {size} src="{source}">')
    return f"<figure>{tag('figcaption', caption)}{picture}</figure>"


def document(title: str, parts: Iterable[str]) -> str:
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    head += f'<link rel="icon" href="data:,">{tag("title", title)}<style>{_STYLE}</style>'
    body = "\n".join([tag("h1", title), *parts])
    return f'<!doctype html>\n<html lang="en"><head>{head}</head>\n<body>\n{body}\n</body></html>\n'


def _table(
    data: xr.Dataset, head: list[str], cells: Callable[[xr.Dataset], list[str]]
) -> Iterator[str]:
    """A row for each position along the data's dims."""
    data = labelled(data)
    dims = others(data)
    rows = [
        [*(shown(part[dim].values[()]) for dim in dims), *cells(part)]
        for part in islice(slices(data, dims), _MAX_ROWS)
    ]
    yield table([*map(str, dims), *head], rows, len(dims))
    if (n := prod(data.sizes[dim] for dim in dims)) > _MAX_ROWS:
        yield tag("p", f"These are the first {_MAX_ROWS} of {n:,} rows.")


def _interval(values: Iterable[float], sign: str = "") -> str:
    return "{} [{}, {}]".format(*(number(value, sign) for value in values))


def _score_cells(row: xr.Dataset) -> list[str]:
    def cell(name: Hashable, score: xr.DataArray) -> str:
        values = score.values.ravel()  # with intervals: estimate, lower, upper, se
        if name == "n":
            return f"{values[0]:,.0f}"
        if not score.ndim:
            return number(values[0])
        return _interval(values[:3]) + (_SHORT_MARK if too_short(row, name) else "")

    return [cell(*item) for item in row.items()]


def _comparison_cells(row: xr.Dataset) -> list[str]:
    limits = (row[name].item() for name in ("difference", "lower", "upper"))
    chances = (
        "< 0.001" if x < 0.001 else number(x) for x in (row.p_value.item(), row.q_value.item())
    )
    mark = _SHORT_MARK if too_short(row, "verdict") else ""
    return [_interval(limits, "+") + mark, *chances, scorecard.VERDICTS[row.verdict.item() + 1]]


def _footnote(results: xr.Dataset) -> Iterator[str]:
    if any(too_short(results, name).any() for name in results):
        yield tag("p", f"{_SHORT_MARK.strip()} The {TOO_SHORT}")


def _about_intervals(attrs: Mapping[Hashable, Any]) -> str:
    sentences = [
        f"In brackets: {100 * attrs['confidence']:g}% confidence intervals; – where the data give "
        f"none. They speak for {attrs[POPULATION]}.",
        *of_few_units(attrs["bootstrap_runs"]).values(),
    ]
    return " ".join(sentences)


def _image(picture: Picture, caption: str) -> str:
    before = set(plt.get_fignums())
    try:
        with plt.ioff():
            drawn = picture.show(None)
            figure: Any = drawn.figure if isinstance(drawn, Axes) else drawn.fig
            return image(figure, caption)
    except InputError as error:
        return _left_out(caption, error)
    finally:
        for figure_number in set(plt.get_fignums()) - before:
            plt.close(figure_number)


def _left_out(caption: str, error: InputError) -> str:
    return tag("p", f"Not drawn: {caption}. {error}")


@dataclass
class _Chapter:
    """One variable. `data` holds all that is computed, for the tables and by figure's caption."""

    contents: Contents
    data: dict[str, xr.Dataset] = field(default_factory=dict)
    pictures: dict[str, Picture | InputError] = field(default_factory=dict)

    def steps(self) -> list[Callable[[], None]]:
        """On chunked data these only build graphs."""
        names = ["counts", "scores"]
        if self.contents.baseline is not None:
            names.append("comparison")
        figures = [partial(self._add_figure, *figure) for figure in self.contents.figures()]
        return [*(partial(self._add_table, name) for name in names), *figures]

    def _add_table(self, name: str) -> None:
        self.data[name] = getattr(self.contents, name)()

    def _add_figure(self, caption: str, recipe: Recipe) -> None:
        try:
            picture, remark = thinned(recipe())
        except InputError as error:
            self.pictures[caption] = error
        else:
            self.pictures[caption + remark], self.data[caption + remark] = picture, picture.data

    def _pairing(self) -> Iterator[str]:
        plan, counts = self.contents.subject.plan, self.data["counts"]["count"]
        yield tag("h3", "What was paired")
        yield wide(plan.pair.report._repr_html_())
        matched = prod(plan.sizes[dim] for dim in plan.pair.observed_dims)
        each = f", for each {listed(counts.dims)}" if counts.dims else ""
        yield tag(
            "p",
            f"Of {matched:,} matched positions, {span(counts)} were scored and "
            f"{span(matched - counts)} left out for a missing value{each}.",
        )

    def _scores(self) -> Iterator[str]:
        scores = self.data["scores"]
        yield tag("h3", "Scores")
        yield tag("p", self.contents.doubt or _about_intervals(scores.n.attrs))
        if (dim := self.contents.loose_members) is not None:
            hint = f"Each member is scored alone. For the ensemble, add .ensemble({dim!r})."
            yield tag("p", hint)
        by_class = [name for name, score in scores.items() if set(score.dims) - set(scores.n.dims)]
        for names in filter(None, [[name for name in scores if name not in by_class], by_class]):
            head = [with_units(short(name), scores[name].attrs.get("units")) for name in names]
            yield from _table(scores[names], head, _score_cells)
        yield from _footnote(scores)

    def _comparison(self) -> Iterator[str]:
        results, name = self.data["comparison"], self.contents.baseline_name
        yield tag("h3", f"Comparison with {name}")
        yield _image(
            scorecard.card({None: results}, has_one_axes=True),
            f"Differences from {name}, and their verdicts",
        )
        yield from _table(results, ["difference", "p", "q", "verdict"], _comparison_cells)
        yield from _footnote(results)

    def html(self, advance: Callable[[], Any]) -> Iterator[str]:
        yield tag("h2", self.contents.subject.quantity("").strip())
        yield from self._pairing()
        yield from self._scores()
        if "comparison" in self.data:
            yield from self._comparison()
        yield tag("h3", "Figures")
        for caption, picture in self.pictures.items():
            if isinstance(picture, InputError):
                yield _left_out(caption, picture)
            else:
                yield _image(Picture(self.data[caption], picture.draw, picture.panels), caption)
            advance()
        yield tag("h3", "Methods")
        counts, scores = self.data["counts"]["count"], self.data["scores"]
        yield tag("p", paragraph(self.contents, counts, scores))


def _write_whole(path: Path, text: str) -> None:
    """Through a file beside it, so that a failure leaves the previous report as it was."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{uuid4().hex}")
    try:
        draft.write_text(text, "utf-8", errors="replace")
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _awaited(lazy: list[Any]) -> tuple[Any, ...]:
    """A cluster calls none of dask's callbacks, so it shows its own bar if the work takes long."""
    import distributed

    started = dask.persist(*lazy)
    futures = distributed.futures_of(list(started))
    try:
        distributed.wait(futures, timeout=_QUIET_SECONDS)
    except TimeoutError:
        distributed.progress(futures, notebook=False)
    return started


def write_report(
    plans: Plans,
    path: str | PathLike[str],
    baseline: Baseline,
    title: str | None,
    progress: bool,
) -> Path:
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir() or not path.parent.is_dir():
        raise InputError(
            f"A report is written to an .html file in a folder that exists, not to {str(path)!r}."
        )
    bar: dict[str, Any] = {"delay": _QUIET_SECONDS, "disable": not progress, "leave": False}
    subjects = Subject.each(plans).values()
    chapters = [_Chapter(Contents.of(subject, baseline)) for subject in subjects]
    for step in tqdm([step for chapter in chapters for step in chapter.steps()], "scoring", **bar):
        step()
    lazy = [chapter.data for chapter in chapters]
    with TqdmCallback(desc="computing", tqdm_class=tqdm, **bar):
        computed = dask.compute(*(_awaited(lazy) if progress and current_client() else lazy))
    parts = [tag("p", sentence) for sentence in plans.omissions]
    n_pictures = sum(len(chapter.pictures) for chapter in chapters)
    with tqdm(desc="drawing", total=n_pictures, **bar) as drawing:
        for chapter, data in zip(chapters, computed, strict=True):
            chapter.data = data
            parts += chapter.html(drawing.update)
    _write_whole(path, document(title or "Model assessment", parts))
    return path
