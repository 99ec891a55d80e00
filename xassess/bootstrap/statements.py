"""What a result says of its intervals: whom they speak for, and where they do not hold."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from xassess.bootstrap.settings import MIN_UNITS
from xassess.coords.tables import is_id_name
from xassess.pairing.names import with_columns
from xassess.pairing.pair import Pair
from xassess.pairing.tables import dated_rows

POPULATION, CAUTION = "bootstrap_population", "bootstrap_caution"
TIMES = "times"
# With fewer units, the width of an interval is itself uncertain by a fifth or more.
_FEW_UNITS = 15
_OF_A_TEST = re.compile("(statistic|effective_n|[pq]_value|difference|lower|upper|verdict)$")
TOO_SHORT = (
    "record is too short for the memory of its errors. The limits there may be too narrow, and "
    "there is no finite standard error, p-value or verdict."
)
#: What holds of any result, also of a lazy one, whose attrs cannot know its values.
READING = "Limits with an infinite standard error or no p-value are not to be trusted."


def plural(name: Hashable) -> str:
    """What the labels of this name stand for, such as "stations" for "station_id"."""
    # "stationid" loses its ending, but "grid" does not.
    separator = "[ _.-]?" if is_id_name(name) else "[ _.-]"
    noun = re.sub(rf"(?i){separator}(id|code|number|name)s?$", "", str(name).strip()) or "place"
    return re.sub(r"(?<=[^aeiou])y$", "ie", noun).removesuffix("s") + "s"


def noun_for(pair: Pair, dims: Sequence[Hashable]) -> str:
    """What lies along these dims, other than times."""
    horizontal = pair.obs.horizontal
    if len(dims) == 1 and is_id_name(dims[0]):
        return plural(dims[0])
    if horizontal is not None and set(dims) & set(horizontal.dims):
        return "places"
    is_named = len(dims) == 1 and not re.fullmatch(r"index|row|dim_\d+", str(dims[0]))
    return plural(dims[0]) if is_named else "rows"


def population(pair: Pair, resampled: dict[str, tuple[Hashable, ...]]) -> str:
    """Such as "these stations, other times", from what is resampled and along which dims."""
    taken = {dim for dims in resampled.values() for dim in dims}
    free = [d for d in pair.observed_dims if pair.sizes[d] > 1 and d not in taken]
    times = pair.times_along(free)
    of_time = {pair.times.lead_dim, *(() if times is None else times.dims)}
    fixed = [noun_for(pair, [dim]) for dim in free if dim not in of_time]
    rows = dated_rows(with_columns(pair.obs)) if list(resampled) == [TIMES] else None
    if rows is not None and (rows.ids or rows.positions):
        fixed.append(plural(rows.ids[0]) if rows.ids else "places")
    if times is not None:
        fixed.append(TIMES)
    these = [f"these {noun}" for noun in dict.fromkeys(fixed) if noun not in resampled]
    return ", ".join([*these, *(f"other {noun}" for noun in resampled)])


def of_few_units(n_units: int) -> dict[str, str]:
    """The attrs of a result that rests on this many steps or blocks."""
    if n_units < MIN_UNITS:
        return {
            CAUTION: f"There are too few steps or blocks for an interval or a verdict: {n_units}, "
            f"where {MIN_UNITS} are needed."
        }
    if n_units < _FEW_UNITS:
        return {CAUTION: f"The limits rest on only {n_units} steps or blocks, so they are rough."}
    return {}


def too_short(result: xr.Dataset, name: Hashable) -> xr.Variable:
    """Where a variable's record is too short for its memory, as its se or p-value shows."""
    variable = result.variables[name]
    if "stat" in variable.dims:
        return variable.isel(stat=-1) == np.inf
    # A test has its statistic, and a comparison its limits, even where they have no p-value.
    prefix = _OF_A_TEST.sub("", str(name))
    p_value = result.variables.get(prefix + "p_value")
    for beside in (prefix + "lower", prefix + "statistic"):
        if p_value is not None and beside in result:
            return result.variables[beside].notnull() & p_value.isnull()
    return xr.Variable((), False)


def with_cautions(result: xr.Dataset) -> xr.Dataset:
    """The result, whose attrs count the records that are too short, unless it is lazy."""
    for name, variable in result.variables.items():
        if POPULATION not in variable.attrs or variable.chunks is not None:
            continue
        flags = too_short(result, name).values
        if flags.any():
            start = f"In {flags.sum():,} of {flags.size:,} results the" if flags.ndim else "The"
            cautions = variable.attrs.get(CAUTION), f"{start} {TOO_SHORT}"
            variable.attrs[CAUTION] = " ".join(filter(None, cautions))
    return result
