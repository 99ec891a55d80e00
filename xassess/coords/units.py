"""CF unit strings: comparing, converting and squaring them."""

import re
from collections.abc import Hashable, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from xassess.errors import InputError

if TYPE_CHECKING:
    from pint import Quantity

_WATER_DENSITY = "1000 kg/m**3"
_MASS_RATIO = re.compile(r"(?i)g ?(/ ?k?g|[ .]k?g\W*-1)$")
_MOLE_FRACTION = re.compile(r"(?i)^pp[bmt]v$|mol ?(/ ?mol|[ .]mol\W*-1)$")
_VOLUME_RATIO = re.compile(r"(?i)m\W{0,2}3 ?(/ ?c?m\W{0,2}3|[ .]c?m\W*-3)$|^vol|\bv/v")
# Parts per million are by mass in soil and water, and by volume in air.
_PARTS = re.compile(r"(?i)^pp[bmt]$")
_SALINITY = re.compile(r"(?i)^(?:psu|pss(?:[ _-]?78)?)$")
# What these symbols stand for where all letters are capitals, as in "M/S".
_SYMBOLS = "m s h hr d g kg mg ug km cm mm min Pa hPa"
_CAPITALS = {symbol.upper(): symbol for symbol in _SYMBOLS.split()}
_CAPITALS |= {"SEC": "s", "KT": "knot", "KTS": "knot", "KNOTS": "knot", "DEG": "degree"}
_CF_SPELLINGS = [
    ("º", "°"),
    (r"^(mm?)(?=[sdh]-1$)|^(W|kg|g|J)(?=m-[23])", r"\1\2 "),
    (r"(m-?[23])(?=[sdh]-1$)", r"\1 "),
    (r"^Mm\^?3\b", "1e6 m3"),  # a million cubic metres, to hydrologists
    (r"(?i)^acre[ _-]f(?:t|eet|oot)$", "acre*foot"),
    (r"(?i)\b(?:tons?|mt)(?= ?/ ?ha| ha)", "tonne"),
    (r"^Mg(?=/[lL]$)", "mg"),
    (r"\b([mkuµMTP]?g) ?C\b", r"\1 carbon"),
    (r"(?i)(?:\bdeg(?:ree)?s?[ _]?|°\s*)(?:c|celsius)\b|\bcelsius\b|^C$|℃", "degC"),
    (r"(?i)(?:\bdeg(?:ree)?s?[ _]?|°\s*)(?:f|fahrenheit)\b|\bfahrenheit\b|^F$", "degF"),
    (r"(?i)(?:\bdeg(?:ree)?s?[ _]?|°\s*)(?:k|kelvin)\b|\bkelvins?\b|^k$", "K"),
    (r"(?i)\bdegrees?[ _]?(?:north|east|true|n|e|t)\b|\bdegrees?\b|^°$", "degree"),
    # In a rate or a product, a temperature is a difference.
    (r"(?<!delta_)\b(deg[CF])\b(?=.)|(?<=[ /*])(deg[CF])$", r"delta_\1\2"),
    (_SALINITY, "1e-3"),
    (r"(?i)^vol(?:ume)?[ ._-]*(?:%|percent)$|^%[ _(]*(?:vol\.?|v/v)\)?$", "percent"),
    (r"^(?:mb|hpa|HPA)$", "hPa"),
    (r"(?i)^(?:cms|cumecs?)$", "m3/s"),
    (r"(?i)^cfs$", "ft3/s"),
    (r"^gpm$|^m of water equivalent$", "m"),
    (r"/m2s$", "/m2/s"),
    (r"/ ?(\d+) ?(h|hr|d|min|g)$", r"/(\1 \2)"),
    (
        r"(?i)\b(?:days?|hours?|months?|years?|met(?:er|re)s?|percent|pp[bm]v?)\b|(?-i:\bMM\b)",
        lambda match: match[0].lower(),
    ),
    (r"^(?:-|\(0 ?- ?1\)|fraction|unitless|none)$", "1"),
    (r"(?<=[A-Za-z\d])\.(?=[A-Za-z])", " "),
    (r"(?<=[A-Za-z])(?<!\d[eE])(-?\d+)(?![A-Za-z_\d])", r"**\1"),  # m2, s-1
]


@cache
def _registry() -> Any:
    import pint

    # Not cf_xarray's registry: importing that one replaces the application's.
    registry: Any = pint.UnitRegistry(on_redefinition="ignore")
    registry.define("ppb = 1e-9 = ppbv")
    registry.define("@alias ppm = ppmv")
    registry.define("carbon = [carbon]")
    registry.define("pptv = 1e-12")
    return registry


@lru_cache(maxsize=256)
def _parse(units: str) -> "Quantity | None":
    """One of these units as a pint quantity, or None where pint does not know them."""
    text = units.strip()
    # SoilGrids' "pH*10" is a tenth of pH, and UDUNITS' "m*10" is ten metres.
    if re.search(r"[^*]\* ?\d+$", text):
        return None
    # In "0.1 degC", the product leaves the temperature a temperature.
    scaled = re.fullmatch(r"(\d*\.?\d+(?:e-?\d+)?)[ *]*([^\d*/]+)", text)
    if scaled and float(scaled[1]):
        unit = _parse(scaled[2])
        if unit is not None and unit.dimensionality == {"[temperature]": 1}:
            return _registry().Quantity(float(scaled[1]) * unit.m, unit.units)
    if text.isupper():
        text = re.sub(r"[A-Z]+", lambda word: _CAPITALS.get(word[0], word[0]), text)
    for pattern, replacement in _CF_SPELLINGS:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    # pint evaluates powers, and a tower of them would not finish.
    if len(text) > 200 or re.search(r"[\d)]\s*(\*\*|\^)\W*\d+\W*(\*\*|\^)|(\*\*|\^)\W*\d{3}", text):
        return None
    try:
        return _registry().Quantity(_registry().parse_expression(text))
    except Exception:  # pint's parser raises many unrelated types
        return None


def _is_mass_per_area_of(mass: "Quantity", depth: "Quantity") -> bool:
    """Whether these are an amount of water per area and as a depth, or the same rates of them."""
    powers = dict(depth.dimensionality)
    per_time = powers.pop("[time]", 0)
    water = depth.dimensionality * _registry().Quantity(_WATER_DENSITY).dimensionality
    return powers == {"[length]": 1} and per_time in (0, -1) and mass.dimensionality == water


def _factors(have: "Quantity", want: "Quantity") -> tuple[float, float] | None:
    make = _registry().Quantity
    if have.dimensionality == want.dimensionality:
        # The size of one step, which `degC - degC` gives without the offset.
        step, unit_step = have - make(0.0, have.units), want - make(0.0, want.units)
        scale = float((step / unit_step).m_as(""))
        is_difference = "delta_" in f"{have.units} {want.units}"
        offset = 0.0 if is_difference else float(make(0.0, have.units).m_as(want.units) / want.m)
        return 1.0 if np.isclose(scale, 1, rtol=1e-12, atol=0) else scale, offset
    if _is_mass_per_area_of(have, want):
        return float((have / make(_WATER_DENSITY)).m_as(want.units) / want.m), 0.0
    if _is_mass_per_area_of(want, have):
        return float((have * make(_WATER_DENSITY)).m_as(want.units) / want.m), 0.0
    return None


@lru_cache(maxsize=256)
def conversion(source: str, target: str) -> tuple[float, float] | None:
    """The scale and offset that take values from `source` to `target` units, if there are any.

    A mass of water per area counts as a depth. Identical strings need not be known to pint.
    """
    both = source.strip(), target.strip()
    # CF writes the units of practical salinity as "1", for the same numbers.
    if both[0] == both[1] or ("1" in both and any(map(_SALINITY.match, both))):
        return 1.0, 0.0
    have, want = map(_parse, both)
    if have is None or want is None or not want.m:
        return None
    # Decibels are no multiple of anything.
    if re.search(r"decibel|neper|octave|decade", f"{have.units} {want.units}"):
        return (1.0, 0.0) if (have.m, have.units) == (want.m, want.units) else None
    factors = _factors(have, want)
    if any(map(_MASS_RATIO.search, both)):
        is_other_parts = any(map(_PARTS.match, both)) and factors != (1, 0)
        is_other_ratio = any(_MOLE_FRACTION.search(u) or _VOLUME_RATIO.search(u) for u in both)
        if is_other_parts or is_other_ratio:
            return None
    return factors


def needs_molar_mass(source: str, target: str) -> bool:
    """Whether one counts the molecules of a gas and the other weighs them."""

    def weighs(units: str) -> bool:
        parsed = _parse(units)
        is_density = parsed is not None and parsed.check("[mass] / [length] ** 3")
        is_in_water = re.search(r"(?i)/ ?l$| l\W*-1$", units)
        return (is_density and not is_in_water) or bool(_MASS_RATIO.search(units))

    def counts(units: str) -> bool:
        return bool(_PARTS.match(units) or _MOLE_FRACTION.search(units))

    return (counts(source) and weighs(target)) or (weighs(source) and counts(target))


def are_one_salinity(first: Mapping[Hashable, Any], second: Mapping[Hashable, Any]) -> bool:
    """CF writes the units of practical salinity as "1" and as "1e-3", for the same numbers."""
    if not any("salinity" in str(attrs.get("standard_name")) for attrs in (first, second)):
        return False
    units = [str(attrs.get("units")).strip() for attrs in (first, second)]
    return all(text == "1" or conversion(text, "1e-3") == (1, 0) for text in units)


def is_difference(attrs: Mapping[Hashable, Any]) -> bool:
    """Whether the attrs state that temperatures are differences, which take no offset."""
    if metadata := attrs.get("units_metadata"):
        return "difference" in str(metadata)
    is_spread = re.search(r": *(standard_deviation|range)\b", str(attrs.get("cell_methods")))
    return bool(is_spread or re.search(r"anomaly|difference", str(attrs.get("standard_name"))))


def as_amount(units: str) -> tuple[str, float] | None:
    """For a rate, what it amounts to and the seconds that this takes: "mm/day" is ("mm", 86400)."""
    rate = _parse(units)
    if rate is None or rate.m != 1:
        return None
    make, powers = _registry().Quantity, dict(rate.unit_items())
    for name, power in powers.items():
        if power == -1 and make(1, name).check("[time]"):
            del powers[name]
            symbols = [
                f"{make(1, n).units:~}" + ("" if p == 1 else f"{p:g}") for n, p in powers.items()
            ]
            return " ".join(symbols) or "1", float(make(1, name).m_as("s"))
    return None


def months_in_rate(units: str) -> int:
    """1 for a rate per month, 12 for one per year, else 0."""
    powers = {} if (rate := _parse(units)) is None else dict(rate.unit_items())
    return 1 if powers.get("month") == -1 else 12 if powers.get("year") == -1 else 0


def length_in(text: str, target: str, argument: str) -> float:
    """A length such as "200 km" as a number of `target` units."""
    factors = conversion(text, target)
    if factors is None and conversion(text, "m") is not None:
        raise InputError(
            f"{argument}={text!r} cannot be put in the coordinates' units, {target!r}. Give it as "
            "a number in those units, or correct their attrs['units']."
        )
    if factors is None:
        raise InputError(
            f"{argument}={text!r} cannot be put in the coordinates' units, {target!r}. "
            "Write it like '200 km', or as a number in those units."
        )
    return factors[0]


def power_of(units: str, power: int) -> str:
    """Units raised to a power, in CF notation: "m s-1" squared is "m2 s-2"."""
    if power == 0 or units == "1":
        return "1"
    if power == 1:
        return units
    factors = [re.fullmatch(r"([^\W\d]+)(?:\*\*|\^)?(-?\d+)?", part) for part in units.split()]
    if not all(factors):
        return f"({units})^{power}"
    return " ".join(f"{part[1]}{int(part[2] or 1) * power}" for part in factors if part)
