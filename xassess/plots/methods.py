"""A paragraph of methods, from what was in fact done."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import xarray as xr

from xassess.errors import some
from xassess.inference.settings import STUDENT_T
from xassess.inference.statements import POPULATION
from xassess.plots.contents import Contents
from xassess.version import __version__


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
    if (folds := subject.stated("folds")) and pair.given_pred.name == "pred":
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
        how = "from the nearest cell" if options.interp == "nearest" else "by linear interpolation"
        text += [f"Predictions were read at the places of the observations {how}."]
    for name, shift in (("Observed", options.obs_shift), ("Predicted", options.pred_shift)):
        if shift is not None:
            text += [f"{name} times were shifted by {shift}."]
    if options.units == "convert":
        text += ["Predictions were converted to the units of the observations."]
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
