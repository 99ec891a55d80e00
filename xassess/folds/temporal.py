"""Splitters along time."""

from collections.abc import Callable, Hashable
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xassess.coords import calendars
from xassess.coords.axes import Labelled, get_variable, role_of, variables_of
from xassess.coords.dates import read_as_dates
from xassess.coords.periods import TimeAxis
from xassess.coords.times import Times, as_start, lead_lengths
from xassess.errors import InputError, examples
from xassess.fields import Array
from xassess.folds.blocks import Blocks, BlockSplitter, compact, stretches
from xassess.folds.partition import Numbers, Partition, Withhold, expand, untested
from xassess.folds.samples import Samples, flatten
from xassess.folds.source import Source
from xassess.folds.splitter import Division, Splitter, TooFew, check_count, is_count

# A number of steps, a calendar period or a duration.
Span = int | str | timedelta | np.timedelta64


class Timeline:
    """The distinct times among `values`, which are dates, durations or numbers, are its steps."""

    def __init__(
        self,
        values: Array,
        name: Hashable,
        by_calendar: Callable[[], Array] | None = None,
    ) -> None:
        """`by_calendar` gives dates that tell each value's month or year, as its stamp may not."""
        self.name, self._by_calendar = name, by_calendar
        if values.dtype.kind in "OUST":
            values = read_as_dates(xr.Variable("i", values, fastpath=True)).values
        self.known = xr.Variable("i", values, fastpath=True).notnull().values
        times = values[self.known]
        if not times.size:
            raise InputError(f"All of {name!r} is missing. Name another time with dim=.")
        self.dated = calendars.holds_dates(xr.Variable("i", times, fastpath=True))
        if not self.dated and times.dtype.kind not in "fium":
            raise InputError(
                f"{name!r} holds neither dates nor numbers but values like {times[0]!r}. Convert "
                "them with pd.to_datetime(labels, format=...), or name another time with dim=."
            )
        sortable = calendars.to_ticks(times) if times.dtype == object else times
        # `step` is the step of each known value.
        _, first, self.step = np.unique(sortable, return_index=True, return_inverse=True)
        self.steps, self._first = times[first], first

    def periods(self, span: Span, argument: str) -> Numbers:
        """A number for each step, which rises where a period of this span begins."""
        if is_count(span):
            return np.arange(len(self.steps)) // min(span, len(self.steps))
        ticks = self._ticks(span, argument)
        if not self.dated:
            return (ticks - ticks[0]) // calendars.duration(span, argument)
        dates = self.steps
        if self._by_calendar is not None:
            dates = self._by_calendar()[self.known][self._first]
        return np.searchsorted(
            calendars.period_edges(dates, span, argument), calendars.to_ticks(dates), "right"
        )

    def neighbours(self, span: Span, argument: str) -> Withhold:
        """A function from positions among the values to the positions at most `span` from them."""
        last = self.reach(span, argument)
        first = np.searchsorted(last, np.arange(len(last)))
        in_order = np.flatnonzero(self.known)[np.argsort(self.step, kind="stable")]
        begins = np.r_[0, np.cumsum(np.bincount(self.step))]
        step_of = np.full(len(self.known), -1)
        step_of[self.known] = self.step

        def near(positions: Numbers) -> Numbers:
            steps = np.unique(step_of[positions])
            steps = steps[steps >= 0]
            starts, stops = begins[first[steps]], begins[last[steps] + 1]
            starts[1:] = np.maximum(starts[1:], stops[:-1])
            return in_order[expand(starts, stops)]

        return near

    def reach(self, span: Span, argument: str) -> Numbers:
        """For each step, the last one that is at most `span` later."""
        n = len(self.steps)
        if is_count(span):
            return np.minimum(np.arange(n) + min(span, n), n - 1)
        ticks = self._ticks(span, argument)
        months = calendars.whole_months(span)
        if not months:
            return np.searchsorted(ticks, ticks + calendars.duration(span, argument), "right") - 1
        month = calendars.month_numbers(self.steps)
        day = (ticks - calendars.month_starts(month, self.steps)) // calendars.DAY + 1
        if ((day >= 14) & (day <= 17)).all() and np.diff(month).all():
            # Stamps in the middle of their months drift: 15 February to 16 March is one month.
            return np.searchsorted(month, month + months[0], "right") - 1
        # A month before 31 March is 28 February, but not the reverse: either direction counts.
        later = np.maximum.accumulate(calendars.add_months(self.steps, months[0]))
        earlier = np.minimum.accumulate(calendars.add_months(self.steps, -months[0])[::-1])[::-1]
        forward = np.searchsorted(ticks, later, "right")
        return np.maximum(forward, np.searchsorted(earlier, ticks, "right")) - 1

    def _ticks(self, span: Span, argument: str) -> NDArray[np.int64]:
        if self.dated:
            return calendars.to_ticks(self.steps)
        if self.steps.dtype.kind == "m" and not calendars.whole_months(span):
            return self.steps.astype("timedelta64[us]").view(np.int64)
        raise InputError(
            f"{argument}={span!r} needs dates, but {self.name!r} starts at {self.steps[0]}. "
            f"Give {argument}= as a whole number of steps, or name the dates with dim=."
        )


@dataclass(frozen=True, repr=False)
class TimeBlocks(BlockSplitter):
    """Folds of whole blocks of time.

    Parameters
    ----------
    n_folds
        The number of folds. None leaves one block out at a time.
    block
        A number of steps, a calendar period ("YS", "QS-DEC") or a duration ("10D"). Without it
        each fold is one stretch of time, and the stretches hold equally many valid samples.
    buffer
        Steps at most this far from a test step are not trained on: a number of steps, a duration
        or calendar months ("1MS").
    dim
        The dim or variable that gives the time, where names and CF attributes do not say.
    assign
        "random" balances the folds in valid samples; "systematic" deals the blocks in turn.
    stratify
        As in `SpaceBlocks`. It needs `block`.
    seed, repeats
        The seed of the random assignment, and how many are drawn.

    Forecasts are split by start date, and never trained on if valid at a time that is tested.
    """

    block: Span | None = None
    buffer: Span | None = None
    _: KW_ONLY
    dim: Hashable | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_span(self.block, "block", 1)
        _check_span(self.buffer, "buffer", 0)
        if self.block is None and self.repeats > 1:
            raise InputError(
                f"repeats={self.repeats} would give the same stretches of time each time. "
                "Give block=, so that there are blocks to draw."
            )

    def _divide(self, source: Source) -> Division:
        samples, line, per_step = _steps(source, self.dim)
        name = line.name
        filled = np.flatnonzero(per_step)
        advice = "Use fewer folds."
        if self.block is not None:
            block_of_step = compact(line.periods(self.block, "block"))[1]
            unit = " step(s)" if is_count(self.block) else ""
            kind = f"block(s) of {self.block}{unit} along {name!r}"
            advice = "Use a shorter block= or fewer folds."
        elif self.n_folds is None or len(filled) < self.n_folds:
            block_of_step, kind = np.arange(len(per_step)), f"step(s) of {name!r}"
        else:
            block_of_step = _stretches(per_step, self.n_folds)
            kind = f"stretches of {name!r}"
        weights = np.bincount(block_of_step, per_step).astype(np.int64)
        blocks = Blocks(block_of_step[line.step], weights, kind, advice)
        withhold = line.neighbours(self.buffer, "buffer") if self.buffer else None
        withhold = also_by_valid_time(source, samples, name, self.buffer, withhold)
        return self._partition(source, samples, line.known, blocks, withhold)


@dataclass(frozen=True, repr=False)
class Forward(Splitter):
    """Folds that train on the past and test what follows.

    Parameters
    ----------
    n_folds
        The number of folds. Time is cut into one more stretch than that, equal in valid samples,
        and the first is never tested.
    gap
        Steps at most this long before the first test step are not trained on: a number of steps,
        a duration or calendar months.
    window
        How far training reaches back from where it ends. By default to the start.
    block
        Test each of the last `n_folds` blocks instead, which are as in `TimeBlocks`.
    dim
        The dim or variable that gives the time, where names and CF attributes do not say.

    Forecasts are split by start date, and trained on only if valid before all that are tested.
    """

    n_folds: int = 5
    gap: Span | None = None
    window: Span | None = None
    _: KW_ONLY
    block: Span | None = None
    dim: Hashable | None = None

    def __post_init__(self) -> None:
        check_count(self.n_folds, "n_folds", 1)
        _check_span(self.gap, "gap", 0)
        _check_span(self.window, "window", 1)
        _check_span(self.block, "block", 1)

    def _testing_all(self) -> Splitter:
        """The past alone cannot predict the first stretch, so blocks take its place."""
        return TimeBlocks(max(self.n_folds, 2), buffer=self.gap, dim=self.dim)

    def _divide(self, source: Source) -> Division:
        samples, line, per_step = _steps(source, self.dim)
        # The first training part may be a single block, which still has steps to tune on.
        fold_of_step = self._folds(line, per_step, None if source.nested else self.block)
        step = np.full(len(samples), -1)
        step[line.known] = line.step
        labels = untested(1, len(samples))
        labels[0, line.known] = fold_of_step[line.step]
        starts = [np.argmax(fold_of_step == fold) for fold in range(self.n_folds)]
        ends = np.searchsorted(line.reach(self.gap or 0, "gap"), starts)
        begins = np.searchsorted(line.reach(self.window or len(per_step), "window"), ends)
        valid_time = _valid_time(source.obj, line.name, self.gap)
        verified = None if valid_time is None else self._verified(valid_time, samples)

        def train(fold: int) -> NDArray[np.bool_]:
            past = (step >= begins[fold]) & (step < ends[fold])
            if verified is None:
                return past
            earliest, latest = verified
            return past & (latest < earliest[labels[0] == fold].min())

        partition = Partition.of_masks(self.n_folds, labels, line.known, train)
        return samples, partition, f"tests {line.name!r} from {line.steps[starts[0]]}"

    def _folds(self, line: Timeline, per_step: NDArray[np.int64], span: Span | None) -> Numbers:
        """The fold that tests each step, or -1. With a `span`, each fold tests one such block."""
        block = compact(line.periods(1 if span is None else span, "block"))[1]
        filled = np.bincount(block, per_step) > 0
        if (n := int(filled.sum())) <= self.n_folds:
            advice = "" if span is None else " or a shorter block="
            raise TooFew(
                f"{self.n_folds} folds need {self.n_folds + 1} steps or blocks with values, but "
                f"{line.name!r} has {n}. Use fewer folds{advice}.",
                max(n - 1, 0),
            )
        if span is None:
            return _stretches(per_step, self.n_folds + 1) - 1
        fold = np.cumsum(filled) - 1 - (n - self.n_folds)
        return np.where(filled & (fold >= 0), fold, -1)[block]

    def _verified(self, valid_time: xr.Variable, samples: Samples) -> tuple[Numbers, Numbers]:
        """Each forecast's first step of valid time, and its last one plus the gap."""
        line = _valid_line(valid_time, samples)
        first, last = np.full(len(line.known), len(line.steps)), np.full(len(line.known), -1)
        first[line.known] = line.step
        last[line.known] = line.reach(_as_duration(self.gap), "gap")[line.step]
        return first.reshape(len(samples), -1).min(1), last.reshape(len(samples), -1).max(1)


def _steps(source: Source, dim: Hashable | None) -> tuple[Samples, Timeline, NDArray[np.int64]]:
    """The samples, their times, and the number of valid ones at each step."""
    name = _time_to_split(source.obj, dim)
    labelled = name in variables_of(source.obj)
    samples = Samples.of(source, source.obj[name].dims, [name] if labelled else [])
    if labelled:
        axis = TimeAxis(source.obj, name, "The data")
        line = Timeline(
            samples.flat(name), name, lambda: flatten(axis.calendar_dates(), samples.sizes)
        )
    else:
        line = Timeline(np.arange(len(samples)), name)
    valid = samples.valid[line.known]
    return samples, line, np.bincount(line.step[valid], minlength=len(line.steps))


def _stretches(per_step: NDArray[np.int64], n: int) -> Numbers:
    # A step without values joins the stretch before it.
    latest = np.maximum(np.cumsum(per_step > 0) - 1, 0)
    return stretches(per_step[per_step > 0], n)[latest]


def also_by_valid_time(
    source: Source,
    samples: Samples,
    split: Hashable,
    buffer: Span | None = None,
    by_start: Withhold | None = None,
) -> Withhold | None:
    """Where starts are `split`, also withhold those that verify on or near a tested time."""
    if (valid_time := _valid_time(source.obj, split, buffer)) is None:
        return by_start
    line = _valid_line(valid_time, samples)
    leads = len(line.known) // len(samples)
    near = line.neighbours(_as_duration(buffer), "buffer")

    def withhold(test: Numbers) -> Numbers:
        starts = near((test[:, None] * leads + np.arange(leads)).ravel()) // leads
        return np.r_[starts, by_start(test)] if by_start else starts

    return withhold


def starts_among(source: Source, samples: Samples) -> Hashable:
    """The start dates of a forecast, if they are what the samples are."""
    times = _forecast_times(source.obj)
    is_split = times.is_forecast and list(samples.sizes) == [times.start_dim]
    return times.start if is_split else None


def _valid_line(valid_time: xr.Variable, samples: Samples) -> Timeline:
    """The valid times, start date by start date."""
    return Timeline(flatten(valid_time, {**samples.sizes, **valid_time.sizes}), "the valid time")


def _as_duration(span: Span | None) -> Span:
    # A number of steps counts start dates, not valid times.
    return 0 if span is None or is_count(span) else span


def _check_span(span: Any, argument: str, least: int) -> None:
    if isinstance(span, Real) and not isinstance(span, np.timedelta64):
        check_count(span, argument, least)
    elif span is None or calendars.whole_months(span):
        return
    elif calendars.duration(span, argument) < least:
        raise InputError(f"{argument}={span!r} must be {'positive' if least else 'at least 0'}.")


def _forecast_times(obj: Labelled) -> Times:
    """Take an ambiguous time beside a lead as the start, so no data leak whichever it is."""
    times = Times.of(obj)
    return times if times.undecided is None else Times.of(as_start(obj, times.undecided))


def _time_to_split(obj: Labelled, dim: Hashable | None) -> Hashable:
    """The variable that orders the samples, or a dim without labels."""
    variables, times = variables_of(obj), _forecast_times(obj)
    # Rows that each have a start and a lead are forecasts too.
    are_forecast_rows = times.valid not in obj.dims and times.lead is not None
    is_by_start = times.is_forecast or times.valid is None or are_forecast_rows
    names = [times.start, times.valid] if is_by_start else [times.valid, times.start]
    time = next((name for name in names if name is not None and variables[name].ndim), None)
    if time is None and times.is_forecast and times.lead_dim is not None:
        time = times.lead  # one start leaves only its leads to split
    if dim is not None:
        if dim not in obj.dims:
            is_alias = dim not in variables and times.is_forecast and dim in ("time", "init")
            return time if is_alias else get_variable(obj, dim, "dim").name
        # A table's rows are in the order of its date column, not of their numbers.
        dated = dim in variables and calendars.holds_dates(variables[dim])
        return time if not dated and time is not None and variables[time].dims == (dim,) else dim
    if time is not None:
        return time
    for name in obj.dims:
        if role_of(name) == "time":
            return name
    raise InputError(
        f"Found no time among {examples(dict.fromkeys([*obj.dims, *variables]), 12)}. "
        "Name the dim or the date column with dim=."
    )


def _valid_time(obj: Labelled, split: Hashable, buffer: Span | None) -> xr.Variable | None:
    """When the forecasts from each start hold, if it is start dates that are split."""
    times = _forecast_times(obj)
    if split is None or split != times.start or (times.lead is None and not times.is_forecast):
        return None
    leads = variables_of(obj).get(times.lead)
    has_dates = calendars.holds_dates(variables_of(obj)[split])
    has_units = leads is not None and lead_lengths(times.lead, leads) is not None
    if times.valid is None and has_dates and not has_units:
        if buffer:  # the user's buffer is trusted to cover the leads
            return None
        raise InputError(
            f"The lead {times.lead!r} has no units, so it is not known which forecasts are valid "
            "at a tested time. Say what it counts, as in "
            f"data[{times.lead!r}].attrs['units'] = 'days'."
        )
    return times.valid_times
