"""One side of a pair: its values as a field, its coordinates as a frame, and its units."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from xassess.coords.axes import bounds_name, stated_name, with_coordinates
from xassess.coords.calendars import DAY, holds_dates, month_numbers, month_starts
from xassess.coords.dates import with_dates
from xassess.coords.decoding import Screen, decoding, flags_of, lone_gap_code, screened
from xassess.coords.directions import period_of, point_opposite_ways
from xassess.coords.inputs import describing_coordinates
from xassess.coords.labels import as_label
from xassess.coords.periods import TimeAxis, with_grib_periods
from xassess.coords.places import (
    Horizontal,
    find_layout,
    grid_mapping,
    grid_mapping_names,
    with_fixed_places,
)
from xassess.coords.tables import Cube
from xassess.coords.times import Times
from xassess.coords.units import (
    are_one_salinity,
    conversion,
    is_difference,
    months_in_rate,
    needs_molar_mass,
)
from xassess.errors import InputError, examples
from xassess.fields import (
    Array,
    Field,
    MappedArray,
    OnDisk,
    SourceArray,
    WithoutCode,
    as_array,
    as_variable,
    blank,
)
from xassess.pairing.report import Extent

#: Begins the attr "baseline" of what was computed from a baseline, and may be one no longer.
COMPUTED_FROM = "computed from a"
# More values than this are screened for codes tile by tile, when they are scored.
_MAX_SCREENED_AT_ONCE = 2**20
_PINT_MONTH = 365.25 * DAY / 12
Found = TypeVar("Found")


def _seconds(values: Array) -> Array:
    elapsed = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
    return elapsed / np.timedelta64(1, "s")


def _screened_tile(screens: tuple[Screen, ...], values: Array) -> Array:
    """All tiles need one dtype, whether or not they hold a code."""
    return blank(screened(screens, values), np.True_)


def _spread_over(labels: Array, values: Array) -> Array:
    return np.broadcast_to(values, np.broadcast_shapes(labels.shape, values.shape))


def frame_of(
    array: xr.DataArray, source: xr.Dataset | None, data_names: Iterable[Hashable] = ()
) -> xr.Dataset:
    """The coordinates, and what describes them in the Dataset: bounds, CRS, a table's axes."""
    frame = array.coords.to_dataset()
    if "crs" in (attrs := array.attrs if source is None else source.attrs | array.attrs):
        frame.attrs["crs"] = attrs["crs"]
    if measures := stated_name(array, "cell_measures"):
        frame.attrs["cell_measures"] = measures
    if not frame.variables and source is None:
        return frame
    if (crs := grid_mapping(frame if source is None else source, of=array)) is not None:
        others = [name for name in grid_mapping_names(frame) if frame.variables[name] is not crs]
        frame = frame.drop_vars(others) if others else frame
    data = {array.name, *data_names}
    # Many Datasets hold nothing but the data and the coordinates that the array has brought along.
    if source is not None and not data.union(frame.variables).issuperset(source.variables):
        extra = describing_coordinates(source, array, data)
        extra = {name: v for name, v in extra.items() if name not in frame.variables}
        frame = with_coordinates(frame, extra)
    return with_fixed_places(with_dates(frame))


@dataclass(frozen=True)
class Side:
    #: What messages call it, such as "obs 'tas'".
    label: str
    #: Such as "pred" or "weights", as options call it.
    role: str
    name: Hashable
    field: Field
    frame: xr.Dataset
    attrs: Mapping[Hashable, Any]
    dtype: np.dtype[Any] | pd.api.extensions.ExtensionDtype
    #: The Dataset that it came from, where modifiers look up variable names.
    source: xr.Dataset | None = None
    #: One turn, if the values lie on a circle.
    period: float | None = None
    #: How its rows were laid out, if it came as a long table.
    cube: Cube | None = None
    #: Which cells hold a row, while it lies on the times of all its series together.
    reported: xr.Variable | None = None
    #: The option that has mixed neighbouring values, which class codes do not survive.
    blended_by: str | None = None
    #: What has been worked out from frames. Variables of one Dataset that lie alike share it.
    known: dict[Hashable, tuple[xr.Dataset, Any]] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        array: xr.DataArray,
        role: str,
        source: xr.Dataset | None = None,
        frame: xr.Dataset | None = None,
        known: dict[Hashable, tuple[xr.Dataset, Any]] | None = None,
    ) -> "Side":
        label = role if array.name is None else f"{role} {array.name!r}"
        dims, shape = array.dims, array.shape
        if len(set(dims)) < len(dims):
            raise InputError(
                f"{label} has one dim twice, {dims}. Build it anew with a name for each, as "
                "in xr.DataArray(data.values, dims=[...])."
            )
        if 0 in shape:
            raise InputError(
                f"{label} is empty along {dims[shape.index(0)]!r}. Check the "
                "selection: a slice must run in the direction of its labels, and within their "
                "range."
            )
        coded = lone_gap_code(array.variable)
        variable, screens = (coded[0], ()) if coded else decoding(array.variable, label)
        if variable.dtype.kind == "c":
            raise InputError(f"{label} is complex. Score its .real, its .imag or abs() of it.")
        stored = SourceArray.of(variable)
        field: Field = stored
        if (
            screens
            and array.size <= _MAX_SCREENED_AT_ONCE
            and isinstance(stored.values, np.ndarray)
        ):
            field = SourceArray(screened(screens, stored.values), stored.axes)
        elif screens:
            field = MappedArray(partial(_screened_tile, screens), (stored,))
        attrs = variable.attrs
        if "baseline" in attrs and not array.encoding:
            attrs = attrs | {"baseline": f"{COMPUTED_FROM} {attrs['baseline']}"}
        dtype = np.dtype(bool) if attrs.get("dtype") == "bool" else variable.dtype
        if coded:
            field, dtype = MappedArray(WithoutCode(coded[1]), (stored,)), np.dtype(np.float32)
        frame = with_grib_periods(frame_of(array, source) if frame is None else frame, attrs)
        period = period_of(attrs) if dtype.kind in "iuf" else None
        return cls(
            label,
            role,
            array.name,
            field,
            frame,
            attrs,
            dtype,
            source,
            period,
            known={} if known is None else known,
        )

    def as_numbers(self) -> "Side":
        """With durations and dates in seconds."""
        if self.dtype.kind not in "mM":
            return self
        field, attrs = MappedArray(_seconds, (self.field,)), {**self.attrs, "units": "s"}
        return replace(self, field=field, attrs=attrs, dtype=np.dtype(float))

    @property
    def sizes(self) -> dict[Hashable, int]:
        return self.field.sizes

    @property
    def is_in_file(self) -> bool:
        """Whether it came from a file opened without chunks."""
        return any(isinstance(leaf.values, OnDisk) for leaf in self.field.leaves())

    @property
    def units(self) -> str | None:
        # A comparison may have left the units of its numbers on a boolean.
        return None if self.dtype.kind == "b" else str(self.attrs.get("units", "")).strip() or None

    @property
    def holds_numbers(self) -> bool:
        return isinstance(self.dtype, np.dtype) and self.dtype.kind in "biuf"

    @property
    def dtype_of_means(self) -> np.dtype[Any]:
        """They keep the values' precision for thresholds, so that a mean of 0.7s reaches 0.7."""
        return self.dtype if self.dtype.kind == "f" else np.dtype(float)

    @property
    def holds_classes(self) -> bool:
        # A comparison may have left the flags of its classes on a boolean.
        return not self.holds_numbers or ("flag_values" in self.attrs and self.dtype.kind != "b")

    @property
    def flags(self) -> dict[Any, Any]:
        """The CF flag values, each with its meaning, or with itself if it has no other."""
        if self.dtype.kind == "b":
            return {}
        values = [as_label(value) for value in flags_of(self.attrs).tolist()]
        meanings = self.attrs.get("flag_meanings", "")
        meanings = meanings.split() if isinstance(meanings, str) else list(meanings)
        are_names = (
            len(set(meanings)) == len(values)
            and pd.isna(pd.to_numeric(meanings, errors="coerce")).any()
        )
        return dict(zip(values, meanings if are_names else values, strict=True))

    def sample(self) -> str:
        """For a message on text: some that is no number, if that is at hand."""
        if not isinstance(self.field, SourceArray) or self.field.is_lazy:
            return "text"
        labels = pd.Series(self.field.data.flat[:10_000]).dropna().astype(str).drop_duplicates()
        words = labels[pd.to_numeric(labels, errors="coerce").isna()]
        return f"text, such as {examples(map(repr, words if len(words) else labels))}"

    def of_frame(self, what: Hashable, find: Callable[[], Found]) -> Found:
        """Something that depends on the frame and the dims alone, found once for all variables."""
        key = what, id(self.frame), tuple(self.sizes.items())
        if key not in self.known or self.known[key][0] is not self.frame:
            self.known[key] = self.frame, find()
        return self.known[key][1]

    @cached_property
    def horizontal(self) -> Horizontal | None:
        return self.of_frame("horizontal", partial(find_layout, self.frame))

    @cached_property
    def times(self) -> Times:
        times = self.of_frame("times", partial(Times.of, self.frame, self.label, tuple(self.sizes)))
        return times if times.owner == self.label else replace(times, owner=self.label)

    @cached_property
    def time(self) -> Hashable:
        """The variable of its valid times, or of the only times that it has."""
        names = self.times.valid, self.times.undecided, self.times.start
        return next((name for name in names if name is not None), None)

    @cached_property
    def has_time(self) -> bool:
        """Whether its values change with time, and do not all hold at a single one."""
        is_along = self.time is not None and self.frame.variables[self.time].ndim > 0
        return is_along or self.times.is_forecast

    def axis(self, argument: str) -> TimeAxis:
        """Its valid times, which `argument` needs as dates."""
        self.times.require_decided(has_option=self.role in ("pred", "obs"))
        if not self.has_time or (axis := self.times.axis) is None:
            raise InputError(
                f"{argument}= needs a time coordinate with dates, and {self.label} has none."
            )
        return axis

    def has_dates(self, name: Hashable) -> bool:
        return name in self.frame.variables and holds_dates(self.frame.variables[name])

    def index(self, dim: Hashable) -> pd.Index | None:
        labels = self.frame.variables.get(dim)
        return labels.to_index() if labels is not None and labels.dims == (dim,) else None

    def extent(self, dim: Hashable, size: int | None = None) -> Extent:
        """Its labels along a dim, or along one of that `size` that only its frame has."""
        labels = self.frame.variables.get(dim)
        is_index = labels is not None and labels.dims == (dim,)
        return Extent(self.sizes[dim] if size is None else size, labels if is_index else None)

    def with_frame(self, frame: xr.Dataset) -> "Side":
        return self if frame is self.frame else replace(self, frame=frame)

    def with_period_of(self, other: "Side") -> "Side":
        """As directions, like the other side, in its own units."""
        factors = conversion(other.units, self.units) if other.units and self.units else None
        return replace(self, period=other.period and other.period * (factors or (1, 0))[0])

    def with_coords(self, coords: Mapping[Any, Any]) -> "Side":
        return replace(self, frame=with_coordinates(self.frame, coords))

    def without(self, names: Iterable[Hashable]) -> "Side":
        """Without those of these coordinates that it has, and without their bounds."""
        variables = self.frame.variables
        names = [name for name in names if name in variables]
        bounds = [bounds_name(variables[name]) for name in names]
        if not names:
            return self
        return self.with_frame(self.frame.drop_vars([*names, *bounds], errors="ignore"))

    def rename(self, names: Mapping[Hashable, Hashable]) -> "Side":
        """With other names for dims and their labels. Coordinates in the way are dropped."""
        if not (names := {old: new for old, new in names.items() if old != new}):
            return self
        frame = self.frame
        for old, new in names.items():
            # A table's column becomes the index of a dim that takes its name.
            is_column = new in frame.variables and frame.variables[new].dims == (old,)
            if is_column and new not in names and not self.times.is_beside_valid_time(new):
                frame = frame.drop_vars([old], errors="ignore").swap_dims({old: new})
                return replace(self, field=self.field.rename({old: new}), frame=frame).rename(
                    {key: value for key, value in names.items() if key != old}
                )
        in_the_way = [new for new in names.values() if new in frame.variables and new not in names]
        frame = frame.drop_vars(in_the_way)
        present = {old: new for old, new in names.items() if old in frame.dims or old in frame}
        return replace(self, field=self.field.rename(names), frame=frame.rename(present))

    def take(self, dim: Hashable, positions: Array) -> "Side":
        if len(positions) == self.sizes[dim] and (positions == np.arange(len(positions))).all():
            return self
        frame = self.frame.isel({dim: positions}, missing_dims="ignore")
        return replace(
            self, field=self.field.take(dim, xr.Variable((dim,), positions)), frame=frame
        )

    def select(self, dim: Hashable, position: int) -> "Side":
        frame = self.frame.isel({dim: position}, missing_dims="ignore")
        return replace(self, field=self.field.take(dim, xr.Variable((), position)), frame=frame)

    def expanded(self, name: Hashable) -> "Side":
        """With a scalar coordinate as a dim of one label."""
        label = self.frame.variables[name].to_base_variable().compute().set_dims([name])
        frame = self.frame.drop_vars([name]).assign_coords({name: label})
        field = MappedArray(_spread_over, (SourceArray(np.zeros(1, bool), (name,)), self.field))
        return replace(self, field=field, frame=frame)

    def gather(self, dim: Hashable, positions: xr.Variable) -> "Side":
        """The values at `positions`, missing at -1, without the coordinates along `dim`."""
        # Each label of a dim that the side has too gets positions of its own.
        if shared := [d for d in positions.dims if d != dim and d in self.sizes]:
            flat = positions
            for other in shared:
                flat = flat * self.sizes[other] + xr.Variable(
                    (other,), np.arange(self.sizes[other])
                )
            return self.flattened([dim, *shared]).gather(dim, flat.where(positions >= 0, -1))
        return self.at_points({dim: positions})

    def at_points(self, positions: Mapping[Hashable, xr.Variable]) -> "Side":
        """As `gather`, along several dims at once, whose positions lie on the same dims."""
        found = np.all([along.values >= 0 for along in positions.values()], axis=0)
        field = self.field
        for dim, along in positions.items():
            usable = along.values
            if not found.all():
                # Staying near the other positions keeps the chunks that are read few.
                filled = pd.Series(usable.ravel()).where(found.ravel()).ffill().bfill().fillna(0)
                usable = filled.to_numpy(np.int64).reshape(along.shape)
            field = field.take(dim, xr.Variable(along.dims, usable), as_view=len(positions) == 1)
        if not found.all():
            field = MappedArray(blank, (field, SourceArray(np.asarray(found), along.dims)))
        return replace(self, field=field, frame=self.frame.drop_dims(positions, errors="ignore"))

    def flattened(self, dims: Sequence[Hashable]) -> "Side":
        """With these dims as one, in C order, under the name of the first."""
        if len(dims) == 1:
            return self
        variable = self.variable().transpose(*dims, ...)
        flat = variable.data.reshape((-1, *variable.shape[len(dims) :]))
        return replace(self, field=SourceArray(flat, (dims[0], *variable.dims[len(dims) :])))

    def variable(self) -> xr.Variable:
        """The values as one array, which is lazy if the field is."""
        return as_variable(self.sizes, as_array(self.field), dict(self.attrs))


def _affine(scale: float, offset: float, values: Array) -> Array:
    converted = np.multiply(values, scale, dtype=np.float64)
    return converted + offset if offset else converted


def _calendar_lengths(side: Side, have: int, want: int) -> SourceArray | None:
    """What corrects a rate per mean month, or year, to the month or year of each value."""
    if bool(have) == bool(want) or not side.has_time or (axis := side.times.axis) is None:
        return None
    months = have or want
    if axis.step and axis.step.months > months:
        return None
    first = month_numbers(axis.middles) // months * months
    lengths = (month_starts(first + months, axis.dates) - month_starts(first, axis.dates)) / (
        months * _PINT_MONTH
    )
    return SourceArray(1 / lengths if have else lengths, axis.stamps.dims)


def in_units_of(side: Side, obs: Side, how: str | None) -> tuple[Side, str | None]:
    """The side as `units=` would have it, and a note if that changed anything."""
    if side.period is not None and point_opposite_ways(side.attrs, obs.attrs):
        raise InputError(
            f"One of {side.label} and {obs.label} is the direction that a flow comes from, and the "
            "other the one that it goes to. Add half a turn to one, and give it the other's "
            "attrs['standard_name']."
        )
    have, want = side.units, obs.units
    if have is None or want is None or have == want or are_one_salinity(side.attrs, obs.attrs):
        return side, None
    factors = conversion(have, want)
    if factors is not None and (is_difference(side.attrs) or is_difference(obs.attrs)):
        stated = [s.attrs.get("units_metadata", "") for s in (side, obs)]
        factors = None if any("on_scale" in str(text) for text in stated) else (factors[0], 0)
    if factors == (1, 0):
        return side, None
    if how == "ignore":
        return side, f"units ignored: pred in {have}, obs in {want}"
    if how == "convert" and factors is not None:
        field = MappedArray(partial(_affine, *factors), (side.field,))
        if (
            lengths := _calendar_lengths(side, months_in_rate(have), months_in_rate(want))
        ) is not None:
            field = MappedArray(np.multiply, (field, lengths))
        attrs = {**side.attrs, "units": want}
        return replace(
            side, field=field, attrs=attrs, dtype=np.dtype(float), period=obs.period
        ), f"pred converted from {have} to {want}"
    if needs_molar_mass(have, want):
        raise InputError(
            f"{side.label} is in {have!r} and {obs.label} in {want!r}. They cannot be converted "
            "without the molar mass of the gas and the density of the air: at 20 °C, 1 ppb is the "
            "molar mass in g/mol over 24.06, in µg m-3. Convert one side so, and set its "
            "attrs['units']."
        )
    convert = f"Pass units='convert' to put {side.role} in the observations' units, or"
    correct = "They cannot be converted. Correct the attribute, or pass"
    raise InputError(
        f"{side.label} is in {have!r} and {obs.label} in {want!r}. "
        f"{convert if factors else correct} units='ignore' if the numbers compare as they are, as "
        "anomalies in K and degC do."
    )
