"""CF unit strings: comparing, converting and squaring them."""

import re
from functools import cache, lru_cache
from typing import Any

import numpy as np

from xassess.errors import InputError

_WATER_DENSITY = "1000 kg/m**3"
_MIXING_RATIOS = r"g ?(/ ?k?g| k?g\W*-1)$", r"(?i)^pp[bmt]v?$|mol ?(/ ?mol| mol\W*-1)$"
_CF_SPELLINGS = [
    (r"(?i)(?:\bdeg(?:ree)?s?[ _]?|°\s*)(?:c|celsius)\b|\bcelsius\b|^C$|℃", "degC"),
    (r"(?i)(?:\bdeg(?:ree)?s?[ _]?|°\s*)(?:f|fahrenheit)\b|\bfahrenheit\b|^F$", "degF"),
    (r"(?i)(?:\bdeg(?:ree)?s?[ _]?|°\s*)(?:k|kelvin)\b|\bkelvins?\b|^k$", "K"),
    (r"(?i)\bdegrees?_?(?:north|east|n|e)\b", "degree"),
    (r"^(?:mb|hpa|HPA)$", "hPa"),
    (r"(?i)^(?:cms|cumecs?)$", "m3/s"),
    (r"(?i)^cfs$", "ft3/s"),
    (r"^gpm$|^m of water equivalent$", "m"),
    (r"/m2s$", "/m2/s"),
    (r"/ ?(\d+) ?(h|hr|d|min)$", r"/(\1 \2)"),
    (
        r"(?i)\b(?:days?|hours?|months?|years?|met(?:er|re)s?|percent|pp[bm]v?)\b|\bMM\b",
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
    return registry


@lru_cache(maxsize=256)
def _parse(units: str) -> Any:
    """One of these units as a pint quantity, or None where pint does not know them."""
    text = units.strip()
    for pattern, replacement in _CF_SPELLINGS:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    # pint evaluates powers, and a tower of them would not finish.
    if len(text) > 200 or re.search(r"[\d)]\s*(\*\*|\^)\W*\d+\W*(\*\*|\^)|(\*\*|\^)\W*\d{3}", text):
        return None
    try:
        return _registry().Quantity(_registry().parse_expression(text))
    except Exception:  # pint's parser raises many unrelated types
        return None


@lru_cache(maxsize=256)
def conversion(source: str, target: str) -> tuple[float, float] | None:
    """The scale and offset that take values from `source` to `target` units, if there are any.

    A mass of water per area counts as a depth. Identical strings need not be known to pint.
    """
    if source.strip() == target.strip():
        return 1.0, 0.0
    # Both have no dimension, but a mass ratio becomes a mole fraction only through a molar mass.
    if all(re.search(kind, source) or re.search(kind, target) for kind in _MIXING_RATIOS):
        return None
    have, want = _parse(source), _parse(target)
    if have is None or want is None:
        return None
    make = _registry().Quantity
    if have.dimensionality == want.dimensionality:
        offset = make(0.0, have.units).m_as(want.units) / want.m
        # The size of one step, which `degC - degC` gives without the offset.
        step, unit_step = have - make(0.0, have.units), want - make(0.0, want.units)
        scale = (step / unit_step).m_as("")
        same = np.isclose(scale, 1, rtol=1e-12, atol=0) and offset == 0
        return (1.0, 0.0) if same else (float(scale), float(offset))
    for power in (-1, 1):
        water = have.to_base_units() * make(_WATER_DENSITY) ** power
        if water.dimensionality == want.dimensionality:
            return float(water.m_as(want.units) / want.m), 0.0
    return None


def as_amount(units: str) -> tuple[str, float] | None:
    """For a rate, what it amounts to and the seconds that this takes: "mm/day" is ("mm", 86400)."""
    rate = _parse(units)
    if rate is None or rate.m != 1:
        return None
    make, powers = _registry().Quantity, dict(rate.unit_items())
    for name, power in powers.items():
        if power == -1 and make(1, name).check("[time]"):
            del powers[name]
            symbols = [f"{make(1, n).units:~}{f'{p:g}' * (p != 1)}" for n, p in powers.items()]
            return " ".join(symbols) or "1", float(make(1, name).m_as("s"))
    return None


def months_in_rate(units: str) -> int:
    """1 for a rate per month, 12 for one per year, else 0."""
    powers = {} if (rate := _parse(units)) is None else dict(rate.unit_items())
    return 1 if powers.get("month") == -1 else 12 if powers.get("year") == -1 else 0


def length_in(text: str, target: str, argument: str) -> float:
    """A length such as "200 km" as a number of `target` units."""
    factors = conversion(text, target)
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
