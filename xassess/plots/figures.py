"""`a.plot`: the figures that users call."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal

from matplotlib.axes import Axes

from xassess.drawing.canvas import Drawn
from xassess.errors import InputError, examples
from xassess.metrics.catalogue import find_metrics
from xassess.metrics.metric import Dims, Metric
from xassess.plans import Plans
from xassess.plots import events, maps, pairs, series, tables
from xassess.plots.pairs import taylor
from xassess.plots.scorecard import scorecard
from xassess.plots.subject import Along, Subject, drawable
from xassess.scoring import Baseline

Labels = Mapping[Any, Any] | None


class Figures:
    """Each method returns the Axes, or a FacetGrid where it needs panels.

    `dim` is reduced as by a score, and what remains becomes lines or panels. `sel` chooses among
    those by label, and `ax` takes a figure of one panel. Of Datasets, ``a.plot["tas"]`` draws one
    variable.
    """

    def __init__(self, plans: Plans) -> None:
        self._plans = plans

    def __getitem__(self, name: Hashable) -> "Figures":
        plans = self._plans.by_variable
        name = next((key for key in plans if str(key) == name), name)  # "/node/tas" in a tree
        if name not in plans:
            raise InputError(f"{name!r} is not among the scored variables ({examples(plans, 12)}).")
        return Figures(self._plans.only(name))

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        names = [name for name in dir(self) if not name.startswith("_")]
        raise InputError(f"Choose a figure, as in .plot.scatter(): {', '.join(names)}.")

    @property
    def _subject(self) -> Subject:
        (name, subject), *rest = Subject.each(self._plans).items()
        if rest:
            raise InputError(
                f"A figure shows one variable of {examples(self._plans.by_variable, 12)}: "
                f"choose it, as in .plot[{str(name)!r}].scatter()."
            )
        return subject

    def scatter(
        self,
        dim: Dims = None,
        *,
        line: Literal["fit", "smooth"] | None = "fit",
        sel: Labels = None,
        ax: Axes | None = None,
    ) -> Drawn:
        """Predictions against observations, with the 1:1 line, n, bias, RMSE and R².

        Over 5,000 pairs are drawn as a density, which is binned chunk by chunk. `line` is the
        least-squares line, a running mean, or None.
        """
        return pairs.scatter(self._subject, dim, line).selected(sel).show(ax)

    def residuals(
        self,
        dim: Dims = None,
        *,
        against: Literal["pred", "obs"] = "pred",
        sel: Labels = None,
        ax: Axes | None = None,
    ) -> Drawn:
        """Errors, as prediction less observation, against either side, with their running mean."""
        return pairs.residuals(self._subject, dim, against).selected(sel).show(ax)

    def map(
        self,
        metric: str | Metric = "bias",
        dim: Dims = None,
        *,
        baseline: Baseline = None,
        sel: Labels = None,
        ax: Axes | None = None,
        **style: Any,
    ) -> Drawn:
        """A score at each cell or station; with `baseline`, its difference and dotted verdicts.

        `style`, such as `vmin`, `cmap` or cartopy's `transform`, goes to matplotlib.
        """
        return maps.score_map(self._subject, metric, dim, baseline, **style).selected(sel).show(ax)

    def series(
        self,
        metric: str | Metric = "rmse",
        along: Along = None,
        dim: Dims = None,
        *,
        sel: Labels = None,
        ax: Axes | None = None,
    ) -> Drawn:
        """A score along a dim, or along anything that `groupby` takes.

        By default that is the groups, else the leads, else time. `.bootstrap` adds intervals.
        """
        return series.series(self._subject, metric, along, dim).selected(sel).show(ax)

    def strategies(
        self,
        metric: str | Metric = "rmse",
        dim: Dims = None,
        *,
        sel: Labels = None,
        ax: Axes | None = None,
    ) -> Drawn:
        """A cross-validation's score by strategy and model: a dot per repeat, and their mean."""
        return series.strategies(self._subject, metric, dim).selected(sel).show(ax)

    def taylor(self, dim: Dims = None, *, sel: Labels = None, ax: Axes | None = None) -> Drawn:
        """Correlation, spread and centred RMSE in one diagram. It does not show bias."""
        return taylor(self._subject, dim).selected(sel).show(ax)

    def confusion(self, dim: Dims = None, *, sel: Labels = None, ax: Axes | None = None) -> Drawn:
        """The confusion table, coloured by each cell's share of its observed class."""
        return tables.confusion(self._subject, dim).selected(sel).show(ax)

    def threshold(
        self,
        metric: str | Metric = "pss",
        dim: Dims = None,
        *,
        sel: Labels = None,
        ax: Axes | None = None,
    ) -> Drawn:
        """A score against the cut of the prediction, while the observed event stays the same.

        After `.event` with a list of thresholds it runs along those, which move both sides.
        """
        return events.threshold(self._subject, metric, dim).selected(sel).show(ax)

    def roc(
        self,
        dim: Dims = None,
        *,
        cuts: Iterable[float] | None = None,
        sel: Labels = None,
        ax: Axes | None = None,
    ) -> Drawn:
        """The hit rate against the false alarm rate over the prediction's cuts, with the AUC."""
        return events.roc(self._subject, dim, cuts).selected(sel).show(ax)

    def reliability(
        self,
        dim: Dims = None,
        *,
        bins: int | Sequence[float] | None = None,
        sel: Labels = None,
        ax: Axes | None = None,
    ) -> Drawn:
        """Observed frequency against predicted probability. `.bootstrap` adds intervals."""
        return events.reliability(self._subject, dim, bins).selected(sel).show(ax)

    def rank_histogram(
        self, dim: Dims = None, *, sel: Labels = None, ax: Axes | None = None
    ) -> Drawn:
        """How often the observation has each rank among the members. Flat is best."""
        return events.rank_histogram(self._subject, dim).selected(sel).show(ax)

    def scorecard(
        self,
        metrics: Iterable[str | Metric] | str | Metric | None = None,
        dim: Dims = None,
        *,
        baseline: Baseline = None,
        relative: bool = False,
        sel: Labels = None,
        ax: Axes | None = None,
    ) -> Drawn:
        """How the models differ from a baseline, with the verdicts of `compare`.

        Variables and their levels are the rows. Leads run across, or without them the models, and
        regions are panels. The false discovery rate holds over all the cells that are shown.

        Parameters
        ----------
        metrics
            By default those of `summary`; with `relative`, only the sizes of errors among them.
        dim
            By default all dims of the observations but their levels.
        relative
            Whether to shade by the percent change in the score's distance from its best value, so
            that all variables share one scale. Negative is better.
        sel
            Labels to show, by dim. "variable" chooses among the variables.
        """
        found = None if metrics is None else [drawable(metric) for metric in find_metrics(metrics)]
        return scorecard(self._plans, found, baseline, dim, relative, sel, ax)
