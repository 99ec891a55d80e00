"""Sides whose time is a column: whether they stay rows, or are laid out to meet the other side."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import xarray as xr

from xassess.coords import calendars
from xassess.coords.axes import is_member, without_bounds
from xassess.coords.calendars import DAY, HOUR, Step, duration_name, holds_dates
from xassess.coords.matching import nearest_dates
from xassess.coords.periods import SERIES_STEP, SeriesSteps, TimeAxis
from xassess.coords.tables import Cube, Rows, is_id_name
from xassess.errors import InputError
from xassess.fields import is_present
from xassess.pairing.dates import DateRule, require_comparable_days
from xassess.pairing.options import Options
from xassess.pairing.resampling import asked_for
from xassess.pairing.side import Side


def dated_rows(side: Side) -> Rows | None:
    """The rows of a side whose times are a column, or an index that repeats for each station."""
    if side.time is None or side.times.is_forecast:
        return None
    time = side.frame.variables[side.time]
    if time.ndim != 1:
        return None
    rows = Rows(side.frame, time.dims[0])
    if side.time != rows.dim:
        return rows
    if not rows.columns:  # a plain series
        return None
    is_long = (rows.ids or rows.positions) and not time.to_index().is_unique
    return rows if is_long or (rows.positions and all(map(rows.is_fixed, rows.positions))) else None


def own_times(side: Side) -> xr.Variable | None:
    """At which dates each series has a row, with time last, if they do not all have the same."""
    reported = side.reported
    if reported is None or side.time not in reported.dims or not side.has_dates(side.time):
        return None
    if side.times.is_forecast or not reported.sizes.items() <= side.sizes.items():
        return None
    return None if reported.values.all() else reported.transpose(..., side.time)


def at_nearest_rows(side: Side, other: Side, rule: DateRule) -> tuple[Side, DateRule]:
    """Series with their own times, each at its row that is nearest to each time of the other side.

    The nearest time of all series together may be one at which only another station reports. The
    rule that is returned matches the new times and no others.
    """
    if rule.tolerance is None or (reported := own_times(side)) is None:
        return side, rule
    ours, theirs = side.axis("tolerance"), other.axis("tolerance")
    require_comparable_days(ours, theirs, None)
    wanted = np.unique(theirs.middles)
    wanted = wanted[nearest_dates(ours.middles, wanted, rule.tolerance) >= 0]
    if not len(wanted):
        return side, rule
    series, steps = np.nonzero(reported.values.reshape(-1, len(ours.dates)))
    n_series = reported.size // len(ours.dates)
    numbers = series, np.repeat(np.arange(n_series), len(wanted))
    rows = nearest_dates(ours.middles[steps], np.tile(wanted, n_series), rule.tolerance, numbers)
    positions = np.append(steps, -1)[rows].reshape(*reported.shape[:-1], -1)
    read = side.gather(side.time, xr.Variable(reported.dims, positions))
    read = read.with_coords({side.time: (side.time, wanted, without_bounds(ours.stamps.attrs))})
    return replace(read, reported=None), DateRule(tolerance=0)


def with_step_of_series(side: Side, options: Options) -> Side:
    """For `time=`: series with their own times, with the step that each has by itself."""
    if options.time is None or (reported := own_times(side)) is None:
        return side
    axis = side.axis("time")
    series, positions = np.nonzero(reported.values.reshape(-1, len(axis.dates)))
    if axis.step is None or (steps := SeriesSteps.of(axis.ticks[positions], series)) is None:
        return side
    if steps.are_hidden_by(axis.step):
        stamps = axis.stamps.copy(deep=False)
        stamps.attrs[SERIES_STEP] = steps.common
        side = side.with_coords({side.time: stamps})
    if options.min_coverage is None:
        _require_one_step(side, steps, options)
    return side


def _require_one_step(side: Side, steps: SeriesSteps, options: Options) -> None:
    """Refuse series whose steps are too far apart ever to fill a period, though each alone does."""
    step, period = side.axis("time").step, Step.named(options.time, "time")
    if step is None or step.months:
        return
    coverage = asked_for(options, options.how or "mean").coverage
    is_sparse = steps.gaps * coverage > 1.02 * step.ticks
    is_lost = is_sparse & (steps.gaps <= min(DAY, period.length))
    is_irregular = is_sparse[steps.gaps > 0].all() and step.ticks < HOUR
    if (is_lost & (steps.are_regular | is_irregular)).any():
        gap = duration_name(steps.gaps[is_lost].max())
        raise InputError(
            f"The series of {side.label} have no step in common: their times lie on steps of "
            f"{step}, but some have a value only every {gap}, and so fill no period of "
            f"time={options.time!r}. Pass min_coverage=0 to use the readings that each period has, "
            "or score the stations of each step by themselves."
        )


def usual_gap(side: Side) -> float:
    """The middle gap between the times of one of the side's series, in ticks."""
    ticks = side.axis("tolerance").ticks
    if (reported := own_times(side)) is not None and side.cube is None:
        series, steps = np.nonzero(reported.values.reshape(-1, len(ticks)))
        return calendars.median_gap(ticks[steps], series)
    # A cube has the times of all its series together.
    rows = dated_rows(side) if side.cube is None else side.cube.rows
    if rows is None or "time" not in rows.times:
        return calendars.median_gap(ticks.ravel())
    ticks = TimeAxis(rows.frame, rows.times["time"], side.label).ticks
    return calendars.median_gap(ticks, rows.codes(rows.series_keys()))


def _report_in_turn(rows: Rows) -> bool:
    """Whether stations that never share a time each have a step, and so are not one series."""
    time = rows.times.get("time")
    if not rows.ids or time is None or not holds_dates(rows.frame.variables[time]):
        return False
    series, (positions, dates) = rows.factorized(rows.ids[0])[0], rows.factorized(time)
    known = (series >= 0) & (positions >= 0)
    steps = SeriesSteps.of(calendars.to_ticks(dates)[positions[known]], series[known])
    if steps is None or not steps.are_regular.any() or (step := calendars.step_of(dates)) is None:
        return False
    # Sensors that take turns evenly make up one series with a shorter step.
    return len(steps.gaps) * step.length < steps.common


def _has_stations(side: Side) -> bool:
    is_at_points = side.horizontal is not None and len(side.horizontal.dims) == 1
    if (rows := dated_rows(side)) is not None:
        return not rows.are_distinct(list(rows.times.values())) or _report_in_turn(rows)
    others = [dim for dim in side.sizes if dim != side.time]
    return is_at_points or any(is_id_name(dim) or Rows(side.frame, dim).ids for dim in others)


def on_cube(side: Side, cube: Cube) -> Side:
    """A side on the rows of a table, laid out as that was."""
    dim = cube.rows.dim
    if cube.positions.ndim == 1:  # all that lies along the rows can stay
        laid = side.take(dim, cube.positions.values)
        frame = laid.frame.drop_vars([dim, *cube.coords], errors="ignore")
        laid = laid.with_frame(frame).rename({dim: cube.positions.dims[0]})
        return laid.with_coords(cube.coords)
    laid = side.rename({dim: "__row__"}).gather("__row__", cube.positions).with_coords(cube.coords)
    return replace(laid, reported=cube.positions >= 0)


def operand_on_cube(side: Side, cube: Cube) -> Side:
    """As `on_cube`; what is the same in all of a station's rows stays so, whatever time= does."""
    if cube.series_dim is not None and len(side.sizes) == 1 and not side.field.is_lazy:
        values, known = side.variable().values, cube.series >= 0
        first = values[cube.first_rows][cube.series]
        if ((values == first) | ~(is_present(values) | is_present(first)))[known].all():
            coords = {n: c for n, c in cube.coords.items() if c.dims == (cube.series_dim,)}
            stations = xr.Variable((cube.series_dim,), cube.first_rows)
            return side.gather(cube.rows.dim, stations).with_coords(coords)
    return on_cube(side, cube)


def laid_out(side: Side, rows: Rows, other: Side) -> Side:
    cube = Cube.of(rows, side.label, has_series=_has_stations(other) or _report_in_turn(rows))
    return replace(on_cube(side, cube), cube=cube)


def _is_ragged(side: Side, other: Side) -> bool:
    """Whether each station has its own times, as in CF's time(station, obs), unlike the other's."""
    if side.time is None or side.times.is_forecast or not other.has_time:
        return False
    time = side.frame.variables[side.time]
    if time.ndim != 2 or not holds_dates(time):
        return False
    return not time.broadcast_equals(other.frame.variables[other.time])


def _with_time_as_dim(side: Side) -> Side:
    """A side whose stations each have their own times, on all the times that any of them has."""
    time = side.frame.variables[side.time]

    def has_labels(dim: Hashable) -> bool:
        rows = Rows(side.frame, dim)
        return bool(rows.ids or rows.positions or is_id_name(dim))

    along = next((dim for dim in reversed(time.dims) if not has_labels(dim)), time.dims[-1])
    (station,) = (dim for dim in time.dims if dim != along)
    time = time.transpose(station, along)
    stations = np.repeat(np.arange(time.shape[0]), time.shape[1])
    columns = {"station": ("row", stations), side.time: ("row", time.values.ravel(), time.attrs)}
    cube = Cube.of(Rows(xr.Dataset(coords=columns), "row"), side.label, has_series=True)
    steps = np.where(cube.positions.values < 0, -1, cube.positions.values % time.shape[1])
    positions = xr.Variable((station, side.time), steps)
    gathered = side.gather(along, positions).with_coords({side.time: cube.coords[side.time]})
    return replace(gathered, reported=positions >= 0)


def _stays_rows(pred: Side, rows: Rows, options: Options, is_obs_denser: bool) -> bool:
    """Whether a grid is best read at each observed row's own place and time."""
    places = pred.horizontal
    is_grid = places is not None and (places.is_grid or places.is_moving_grid)
    if not is_grid or not rows.positions:
        return False
    if not all(map(rows.is_fixed, rows.positions)):  # a track
        return True
    is_one_series = rows.codes(rows.positions).max() == 0
    return not (
        is_one_series or is_obs_denser or pred.times.is_forecast or options.time is not None
    )


def in_common_shape(pred: Side, obs: Side, options: Options) -> tuple[Side, Side]:
    """Both sides as rows, or else each with its time as a dim."""
    if not pred.has_time or not obs.has_time:
        return pred, obs
    pred, obs = (
        _with_time_as_dim(a) if _is_ragged(a, b) else a for a, b in [(pred, obs), (obs, pred)]
    )
    ours, theirs = dated_rows(pred), dated_rows(obs)
    if ours is None and theirs is None:
        return pred, obs
    if ours is not None and theirs is not None and options.time is None and not options.as_cubes:
        are_alike = ("lead" in ours.times) == ("lead" in theirs.times)
        lacking = [name for name in ours.others if name not in theirs.columns]
        # Members that are a column of the prediction alone need a dim.
        are_alike = are_alike and not any(map(ours.tells_apart, filter(is_member, lacking)))
        is_laid_out = pred.horizontal is not None and pred.horizontal.dims != (ours.dim,)
        if are_alike and not (is_laid_out and options.interp):
            return pred, obs
    is_obs_denser = options.tolerance is not None and usual_gap(obs) < usual_gap(pred)
    laid_pred = pred if ours is None else laid_out(pred, ours, obs)
    if theirs is None or _stays_rows(laid_pred, theirs, options, is_obs_denser):
        return laid_pred, obs
    return laid_pred, laid_out(obs, theirs, pred)
