"""What a report says of one variable: its scores, comparison, figures and paragraph of methods."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xassess.bootstrap import comparison
from xassess.bootstrap.settings import MAX_UNITS, STUDENT_T, Bootstrap
from xassess.bootstrap.statements import POPULATION
from xassess.bootstrap.units import find_ways
from xassess.coords import calendars
from xassess.coords.axes import is_member
from xassess.drawing.canvas import Picture, labelled
from xassess.drawing.text import label, short
from xassess.errors import InputError, some
from xassess.plots import events, maps, pairs, scorecard, series, tables
from xassess.plots.pairs import taylor
from xassess.plots.subject import Subject
from xassess.scoring import Baseline
from xassess.version import __version__

Recipe = Callable[[], Picture]
_MAX_PANELS = 12
_INTERPOLATION = {
    "nearest": "from the nearest cell",
    "linear": "by linear interpolation",
    "mean": "on the coarser of the two grids, as the mean of the finer cells by area",
    "mode": "on the coarser of the two grids, as the class that covers most of each cell",
}


@dataclass(frozen=True)
class Contents:
    subject: Subject
    baseline: Baseline
    #: Why there are no intervals, if so.
    doubt: str | None

    @classmethod
    def of(cls, subject: Subject, baseline: Baseline) -> "Contents":
        doubt, plans = None, subject.plans
        if plans.bootstrap is None:
            try:
                find_ways(subject.plan.along(None), Bootstrap(), MAX_UNITS)
                subject = Subject(replace(plans, bootstrap=Bootstrap()))
            except InputError as error:
                if baseline is not None:
                    raise
                doubt = f"There are no intervals until .bootstrap says what to resample. {error}"
        models = subject.plan.pair.pred.index("model")
        has_several = models is not None and len(models) > 1
        is_kept = "model" not in subject.plan.pair.observed_dims
        if baseline is None and doubt is None and has_several and is_kept:
            baseline = models[0]  # type: ignore[index]
        return cls(subject, baseline, doubt)

    @property
    def baseline_name(self) -> str:
        given = self.baseline
        if isinstance(given, xr.DataArray):
            return str(given.attrs.get("baseline") or "the given baseline")
        return label("model", given) if isinstance(given, Hashable) else "the given baseline"

    @property
    def loose_members(self) -> Hashable | None:
        """A dim that looks like an ensemble's, but whose members are scored one by one."""
        plan = self.subject.plan
        unobserved = (dim for dim in plan.sizes if dim not in plan.pair.observed_dims)
        return next((dim for dim in unobserved if is_member(dim)), None)

    def counts(self) -> xr.Dataset:
        """The valid pairs, whether or not a group holds them."""
        return self.subject.keeping(self.subject.plan.sizes).estimates.metrics("count")

    def scores(self) -> xr.Dataset:
        return self.subject.scores.metrics(self.subject.recommended)

    def comparison(self) -> xr.Dataset:
        plans, metrics = self.subject.plans, self.subject.comparable
        against = plans.changed(lambda plan: comparison.against(plan, metrics, self.baseline))
        return against.table(
            lambda plan: scorecard.comparisons(plan, metrics, plans.bootstrap), None
        )

    def _course(self) -> Hashable | None:
        """What a series runs along: groups or leads, else periods that hold several steps."""
        plan = self.subject.plan
        along, time = series.natural_axis(self.subject), plan.pair.obs.time
        if along is None or along != time or plan.groupings:
            return along
        times = plan.pair.frame[time]
        if calendars.holds_dates(times.variable):
            months = np.ptp(calendars.month_numbers(times.values[times.notnull().values]))
            if months >= 60 or (months >= 3 and times.size > 2 * months):
                return f"{time}.year" if months >= 60 else f"{time}.month"
        return time if len(plan.pair.observed_dims) > 1 else None

    def figures(self) -> Iterator[tuple[str, Recipe]]:
        subject, plan = self.subject, self.subject.plan
        names = [metric.name for metric in subject.comparable]
        main = next(name for name in ("crps", "rmse", "rps", "brier", "pss") if name in names)
        if plan.kind == "numbers" and plan.pair.obs.period is None:
            mean = "The ensemble mean" if plan.consumed else "Predictions"
            yield f"{mean} against observations", partial(pairs.scatter, subject)
            yield "Errors against predictions", partial(pairs.residuals, subject)
            if plan.consumed:
                yield "Rank histogram; flat is best", partial(events.rank_histogram, subject)
            elif plan.groupings or set(plan.sizes) - set(plan.pair.observed_dims):
                yield "Taylor diagram", partial(taylor, subject)
        elif plan.kind != "numbers" and not subject.has_probabilities:
            yield "Confusion table", partial(tables.confusion, subject)
        if subject.has_probabilities or subject.has_probabilities_beside:
            yield "Reliability; the diagonal is best", partial(events.reliability, subject)
            yield "ROC curve", partial(events.roc, subject)
        if subject.cuts_numbers or "threshold" in plan.sizes:
            score = main if "threshold" in plan.sizes else "pss"
            yield f"{short(score)} against the cut", partial(events.threshold, subject, score)
        if {"strategy", "repeat"} & set(plan.sizes):
            yield f"{short(main)} of each repeat", partial(series.strategies, subject, main)
        if (along := self._course()) is not None:
            period = str(along).rpartition(".")[2]
            caption = f"{short(main)} by {'calendar month' if period == 'month' else period}"
            # A single step would be resampled through space, which the methods do not describe.
            is_stepwise = along in plan.pair.observed_dims
            drawn_subject = subject.changed(subject.estimates) if is_stepwise else subject
            yield caption, partial(series.series, drawn_subject, main, along)
        if (where := plan.pair.obs.horizontal) is not None:
            has_series = bool(subject.observed_but(where.dims))
            mapped = ["bias"] if "bias" in names else []
            if has_series:
                mapped.append(main)
            for name in mapped:
                yield f"Map of the {short(name)}", partial(maps.score_map, subject, name)
            if self.baseline is not None and has_series:
                caption = f"{short(main)} less that of {self.baseline_name}; blue is better"
                yield caption, partial(maps.score_map, subject, main, None, self.baseline)


def thinned(picture: Picture) -> tuple[Picture, str]:
    """With few enough panels for a page, and what to add to the caption. Repeats go first."""
    data = labelled(picture.data)
    counts = {dim: data.sizes[dim] for dim in picture.panels}
    while prod(counts.values()) > _MAX_PANELS:
        several = [dim for dim, n in counts.items() if n > 1]
        counts[max(several, key=lambda d: (d == "repeat", d != "model", counts[d]))] -= 1
    cut = {dim: n for dim, n in counts.items() if n < data.sizes[dim]}
    chosen = {d: np.linspace(0, data.sizes[d] - 1, n).round().astype(int) for d, n in cut.items()}
    remark = "".join(f"; {n} of {data.sizes[dim]} along {dim}" for dim, n in cut.items())
    return replace(picture, data=data.isel(chosen)), remark


def listed(items: Sequence[object]) -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def span(counts: xr.DataArray) -> str:
    low, high = int(counts.min()), int(counts.max())
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _intervals(level: float, scores: Mapping[str, Mapping[Hashable, Any]]) -> Iterator[str]:
    """A sentence for each way in which the limits of these scores were found."""
    methods = {attrs["bootstrap_method"]: attrs for attrs in scores.values()}
    for method, attrs in methods.items():
        names = [name for name in scores if scores[name]["bootstrap_method"] == method]
        subject = f"{level:g}% confidence intervals"
        if len(methods) > 1:
            subject += f" of the {listed(names)}"
        if method == STUDENT_T:
            blocks = attrs["bootstrap_blocks"]
            yield f"{subject} are from {method}, with standard errors from {blocks}."
        else:
            yield (
                f"{subject} are from a {method.replace('bca', 'BCa')} bootstrap with "
                f"{attrs['n_resamples']:,} resamples of {attrs['bootstrap_blocks']} "
                f"(seed {attrs['seed']})."
            )


def paragraph(contents: Contents, counts: xr.DataArray, scores: xr.Dataset) -> str:
    subject, plan = contents.subject, contents.subject.plan
    metrics, pair = subject.recommended[1:], plan.pair
    attrs, options = scores[metrics[0].name].attrs, pair.options
    over = f" over {listed(pair.observed_dims)}" if pair.observed_dims else ""
    apart = [dim for dim in scores.n.dims if dim != "stat"]
    text = [
        f"Predictions were compared with the {subject.quantity('observed')} on {span(counts)} "
        f"pairs in which {'all models and the observation' if 'model' in apart else 'both'} had a "
        f"value, pooled{over}" + (f" and separately for each {listed(apart)}." if apart else ".")
    ]
    if (folds := subject.plan.stated("folds")) and pair.given_pred.name == "pred":
        text += [f"Each prediction was held out in cross-validation ({folds})."]
    if pair.resampled:
        text += [
            f"Both were first brought to {', then '.join(map(str, pair.resampled))}, each period "
            f"needing {pair.resampled[-1].coverage:.0%} of its steps."
        ]
    if options.tolerance is not None:
        text += [f"Readings were paired with the nearest within {options.tolerance}."]
    if pair.obs.period is not None:
        text += ["Errors were taken the short way round the circle."]
    if options.interp is not None:
        how = _INTERPOLATION[options.interp]
        if options.within is not None:
            how += f" that has data, within {options.within}"
        text += [f"Predictions were read at the places of the observations {how}."]
    for name, shift in (("Observed", options.obs_shift), ("Predicted", options.pred_shift)):
        if shift is not None:
            text += [f"{name} times were shifted by {shift}."]
    if options.units == "convert":
        text += ["Predictions were converted to the units of the observations."]
    done = plan.modifier_attrs
    for name, sentence in (
        ("transform", "Both sides were transformed to {}."),
        ("detrended", "Trends were taken out, as {}."),
        ("debiased", "Predictions were corrected by {}."),
    ):
        text += [sentence.format(done[name])] if name in done else []
    if plan.anomalies is not None:
        text += [f"Scores are of anomalies ({plan.anomalies})."]
    if plan.member is not None:
        single = "majority" if pair.pred.holds_classes or pair.pred.dtype.kind == "b" else "mean"
        text += [
            f"The ensemble has {plan.n_members} members; scores of one value use their {single}."
        ]
    if plan.event is not None:
        thresholds = scores.get("threshold")
        levels = (
            "" if thresholds is None else f", for each of {some(thresholds.values.ravel(), 12)}"
        )
        text += [f"An event is a value {plan.event}{levels}."]
    if plan.kind == "classes":
        labels = plan.class_set.labels
        is_relative = plan.classes is not None and plan.classes.quantiles is not None
        cut = ", cut at each side's own quantiles" if is_relative else ""
        text += [f"There are {len(labels)} classes ({some(labels, 12)}){cut}."]
    if attrs["weighting"] != "none":
        text += [f"Pairs were weighted by {attrs['weighting']}."]
    if options.min_count > 1:
        text += [f"Scores from fewer than {options.min_count} pairs were left out."]
    text += [f"We report the {listed([metric.long_name for metric in metrics])}."]
    if "bias" in scores:
        text += ["Bias is prediction minus observation."]
    if "r2" in scores:
        text += ["R² is 1 − MSE / observed variance, not a squared correlation."]
    if "confidence" in attrs:
        level = 100 * attrs["confidence"]
        text += _intervals(level, {m.long_name: scores[m.name].attrs for m in metrics})
        text += [f"They speak for {attrs[POPULATION]}."]
        if contents.baseline is not None:
            text += [
                f"Differences from {contents.baseline_name} were tested in the same way on "
                f"their common pairs, at a false discovery rate of {100 - level:g}% for each score "
                "(Benjamini and Hochberg 1995)."
            ]
    return " ".join([*text, f"All scores were computed with xassess {__version__}."])
