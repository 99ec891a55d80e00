"""Gap codes, packing and valid ranges: from the numbers in a file to the values that they mean.

xarray keeps attrs through arithmetic, so they may no longer describe the numbers. It drops the
encoding, which therefore tells whether values are still as a file gave them.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from xassess.errors import InputError
from xassess.fields import Array, as_variable, blank, is_on_disk

Screen = Callable[[Array], Array]

_OTHER_FILL_ATTRS = ("nodatavals", "nodata", "fill_value")
_FILL_ATTRS = {"_FillValue", "missing_value", *_OTHER_FILL_ATTRS}
_PACKING_ATTRS = {"scale_factor", "add_offset"}
_ENCODING_ATTRS = {*_FILL_ATTRS, *_PACKING_ATTRS, "_Unsigned"}
_RANGE_ATTRS = ("valid_range", "valid_min", "valid_max")
_NUMBER_KINDS = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}
# What netCDF writes where nothing was written. Bytes have none, since any byte may be a value.
_DEFAULT_FILLS = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}
_SAMPLE_SIZE = 2**16
# So many distinct whole numbers are no accident of scaling.
_TELLING_COUNT = 20


class Decoding(NamedTuple):
    """A variable with xarray's decoding, and what is left to do on its values."""

    variable: xr.Variable
    #: Each blanks codes in a block of values, or refuses them.
    screens: tuple[Screen, ...] = ()


def _is_from_file(variable: xr.Variable) -> bool:
    return bool(variable.encoding.keys() & {"dtype", "source"})


def _numbers(stated: ArrayLike) -> Array:
    """An attribute's numbers, which GDAL gives as text such as "{0, 100}"."""
    parts = re.split(r"[,;\s]+", stated.strip("{}[]() ")) if isinstance(stated, str) else stated
    return np.asarray(pd.to_numeric(np.ravel(parts), errors="coerce"))


def _as_cf(variable: xr.Variable) -> dict[Hashable, Any]:
    """Attrs with fill values under CF's names, in the precision that lets them equal a value."""
    attrs = dict(variable.attrs)
    for name in _OTHER_FILL_ATTRS:
        fills = [fill for fill in np.ravel(attrs.pop(name, ())) if fill is not None]
        if fills and not attrs.keys() & {"_FillValue", "missing_value"}:
            attrs["missing_value"] = fills[0]
    for name in attrs.keys() & {"_FillValue", "missing_value"}:
        if variable.dtype.kind in "iuf":
            fill = _numbers(attrs[name]).squeeze()
            attrs[name] = (fill.astype(variable.dtype) if variable.dtype.kind == "f" else fill)[()]
    return attrs


def _samples(variable: xr.Variable) -> Iterator[Array]:
    """Some values of each block, evenly spread. Chunks are read as they are asked for."""
    data = variable.data
    for block in [data] if variable.chunks is None else data.blocks.ravel():
        values = np.asarray(block)
        yield values.flat[:: max(values.size // _SAMPLE_SIZE, 1) | 1]


def _some_values(variable: xr.Variable, is_enough: Callable[[Array], bool]) -> Array:
    """Distinct finite values: those of the first blocks that are enough, or of all."""
    found = np.empty(0)
    for values in _samples(variable):
        found = np.union1d(found, values[np.isfinite(values)])
        if is_enough(found):
            break
    return found


def _deletion(variable: xr.Variable, outdated: set[str]) -> str:
    """Advice that names each attribute, since the others, such as the units, must stay."""
    names = sorted(map(str, variable.attrs.keys() & outdated))
    return f"delete {' and '.join(f'attrs[{name!r}]' for name in names)} of that variable"


def _is_yes_or_no(values: Array) -> bool:
    return bool(np.isin(values, (0, 1)).all())


def _is_still_packed(variable: xr.Variable, attrs: dict[Hashable, Any], label: str) -> bool:
    """For floats that arithmetic has touched: whether the packing is still to be undone."""
    scale, offset = float(attrs.get("scale_factor", 1)), float(attrs.get("add_offset", 0))
    values = _some_values(variable, lambda found: len(found) > _TELLING_COUNT)
    values = values[~np.isin(values, _fills(attrs))]
    are_whole = (values % 1 == 0).all()
    if not len(values) or (are_whole and len(values) >= _TELLING_COUNT and scale % 1):
        return True
    packed = (values - offset) / scale
    rounding = 0.01 + 4 * np.finfo(np.float32).eps * np.abs(values / scale)
    is_on_steps = (np.abs(packed - np.rint(packed)) <= rounding) & (np.abs(packed) <= 2**16)
    if not are_whole and is_on_steps.all():
        return False
    raise InputError(
        f"{label} has scale_factor {scale:g} and add_offset {offset:g}, but is no longer as its "
        "file gave it, so they may have been applied. Open the file with mask_and_scale=True; or "
        "if the values are in their true units, mask their gaps with .where and "
        f"{_deletion(variable, _PACKING_ATTRS)}."
    )


def _fills(attrs: dict[Hashable, Any]) -> Array:
    stated = [np.ravel(attrs[name]) for name in ("_FillValue", "missing_value") if name in attrs]
    return np.concatenate([np.empty(0), *stated])


def _extremes(values: Array) -> tuple[float, float]:
    if not values.size:
        return np.nan, np.nan
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))


def _stands_out(value: float, fill: float, values: Array) -> bool:
    """Whether a value lies on the fill value's side, a hundred times further out than any other."""
    if not value / fill >= 0.01:
        return False
    others = np.fmax.reduce(np.abs(values), axis=None, where=values != value, initial=0)
    return bool(0 < 100 * np.float64(others) < abs(value))


def _refuse_changed_fill(
    label: str, fill: float, changed: Array, deletion: str, values: Array
) -> Array:
    for value in _extremes(values):
        if np.isclose(value, changed, rtol=3e-7, atol=0).any() or _stands_out(value, fill, values):
            raise InputError(
                f"{label} holds {value:g}, which seems to be its fill value {fill:g} after "
                "arithmetic. Open the file with mask_and_scale=True, or mask that value with "
                f".where first; if it is a true value, {deletion}."
            )
    return values


def _after_arithmetic(
    variable: xr.Variable, attrs: dict[Hashable, Any], label: str
) -> tuple[dict[Hashable, Any], list[Screen]]:
    """Those attrs that still hold for values that are not straight from a file, and checks."""
    scale, offset = attrs.get("scale_factor", 1), attrs.get("add_offset", 0)
    is_packed, fills = (scale, offset) != (1, 0), _fills(attrs)
    if is_packed or np.isin(fills, (0, 1)).any():
        values = _some_values(variable, lambda found: not _is_yes_or_no(found))
        if len(values) and _is_yes_or_no(values) and (is_packed or np.isin(values, fills).any()):
            raise InputError(
                f"{label} holds only 0 and 1, as a comparison gives, but has the fill value or "
                "packing of other numbers. If 0 and 1 are both true values, "
                f"{_deletion(variable, _ENCODING_ATTRS)}; if not, open the file with "
                "mask_and_scale=True."
            )
    screens: list[Screen] = []
    if variable.dtype.kind == "f":
        if is_packed and not _is_still_packed(variable, attrs, label):
            attrs = {key: value for key, value in attrs.items() if key not in _PACKING_ATTRS}
            # The gap code was scaled with the rest.
            screens += [partial(_blank_code, f * scale + offset, abs(scale) / 4) for f in fills]
        for fill in fills[np.abs(fills) >= 999]:
            usual = np.r_[fill / 10.0 ** np.arange(1, 5), fill * 10.0 ** np.arange(1, 4)]
            changed = np.r_[usual, fill - 273.15, fill + 273.15]
            # Codes such as 1e20 are too large for a sum to change.
            changed, deletion = changed[changed != fill], _deletion(variable, _FILL_ATTRS)
            screens.append(partial(_refuse_changed_fill, label, fill, changed, deletion))
    return attrs, screens


def _blank_code(code: float, tolerance: float, values: Array) -> Array:
    least, most = _extremes(values)
    if not least - tolerance <= code <= most + tolerance:
        return values
    return blank(values, ~(np.abs(values - np.float64(code)) <= tolerance))


def _default_fill(variable: xr.Variable) -> list[Screen]:
    """For a variable of a netCDF file that names no fill value."""
    encoding = variable.encoding
    is_netcdf = "zlib" in encoding or str(encoding.get("source")).endswith((".nc", ".nc4", ".cdf"))
    if not is_netcdf or "_FillValue" in encoding:
        return []
    fill = _DEFAULT_FILLS.get(np.dtype(encoding.get("dtype", variable.dtype)).str[1:])
    if fill is None or "_Unsigned" in encoding:
        return []
    scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
    tolerance = abs(scale) / 4 if isinstance(fill, int) else 1e-6 * fill
    return [partial(_blank_code, float(fill) * float(scale) + float(offset), float(tolerance))]


def _rounded_fill(variable: xr.Variable) -> list[Screen]:
    """GIS programs fill gaps with the least float32, and write it in the tag as -3.4e38."""
    least, fill = float(np.finfo(np.float32).min), variable.encoding.get("_FillValue")
    if fill is None or variable.dtype.kind != "f" or not least < fill < 0.99 * least:
        return []
    return [partial(_blank_code, least, -0.01 * least)]


def _require_no_scales_by_band(variable: xr.Variable, label: str) -> None:
    """rioxarray lists them where they differ, and then applies them only if it is asked to."""
    scales, offsets = variable.attrs.get("scales", 1), variable.attrs.get("offsets", 0)
    if any(isinstance(x, tuple) and len(set(x)) > 1 for x in (scales, offsets)):
        raise InputError(
            f"{label} has a scale or an offset for each band, which may not have been applied. "
            "Open the file with mask_and_scale=True; or if the values are in their true units, "
            f"{_deletion(variable, {'scales', 'offsets'})}."
        )


def _blank_outside(low: float, high: float, values: Array) -> Array:
    least, most = _extremes(values)
    if not (least < low or most > high):
        return values
    return blank(values, ~((values < low) | (values > high)))


def _refuse_outside(label: str, low: float, high: float, values: Array) -> Array:
    """Such values are codes, or the attribute has outlived a change of units: only users know."""
    slack = 0.01 * np.nanmax([high - low, 0.1])  # humidities of 100.2% are values
    least, most = _extremes(values)
    if least < low - slack or most > high + slack:
        raise InputError(
            f"{label} holds {least if least < low - slack else most:g}, but its valid range is "
            f"{np.fmax(low, -np.inf):g} to {np.fmin(high, np.inf):g}. Mask such codes with "
            ".where(...), or if they are values, delete the attribute valid_range, valid_min or "
            "valid_max."
        )
    return values


def _valid_range(variable: xr.Variable, stored: np.dtype[Any], label: str | None) -> list[Screen]:
    """For values as a file gave them, which held them as `stored`."""
    attrs, encoding = variable.attrs, variable.encoding
    if not attrs.keys() & _RANGE_ATTRS:
        return []
    if "valid_range" in attrs:
        limits = _numbers(attrs["valid_range"]).astype(float)
    else:
        ends = [_numbers(attrs.get(name, np.nan)) for name in ("valid_min", "valid_max")]
        limits = np.concatenate(ends).astype(float)
    if len(limits) != 2 or limits[0] >= limits[1]:
        return []
    scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
    stated = next(attrs[name] for name in _RANGE_ATTRS if name in attrs)
    is_whole = _numbers(stated).dtype.kind in "iu"
    # CF wants it in packed units. Some files with packed integers give it in floats, unpacked.
    if is_whole or stored.kind == "f":
        limits = limits * scale + offset
        limits = limits if scale > 0 else limits[::-1]
    if is_whole and stored.kind in "iu":
        # No change of units leaves integers, so the range holds and what lies outside is a code.
        return [partial(_blank_outside, limits[0] - abs(scale) / 2, limits[1] + abs(scale) / 2)]
    return [] if label is None else [partial(_refuse_outside, label, *limits)]


def _unwrapped(variable: xr.Variable) -> xr.Variable:
    """With the units of a pint array as an attribute, and the masks of chunks as gaps."""
    if is_on_disk(variable):
        return variable
    if hasattr(data := variable.data, "magnitude"):
        attrs = variable.attrs | {"units": f"{data.units:~}" or "1"}
        return _unwrapped(xr.Variable(variable.dims, data.magnitude, attrs))
    if hasattr(data, "dask") and variable.dtype.kind in "iuf":
        from dask.array.utils import meta_from_array

        if np.ma.isMaskedArray(meta_from_array(data)):  # newer versions of xarray fill them
            meta = np.empty(0, np.result_type(data.dtype, np.float32))
            return variable.copy(
                data=data.astype(meta.dtype).map_blocks(np.ma.filled, np.nan, meta=meta)
            )
    return variable


def _as_numbers(variable: xr.Variable) -> xr.Variable:
    """With numbers held as numbers, not as Python's or pandas' objects."""
    is_plain = isinstance(variable.dtype, np.dtype) and variable.dtype != object
    if is_plain or variable.chunks is not None or isinstance(variable.dtype, pd.CategoricalDtype):
        return variable
    values = np.asarray(variable.values)
    is_text = values.size and isinstance(values.flat[0], str)
    kind = "string" if is_text else pd.api.types.infer_dtype(values.ravel(), skipna=True)
    attrs = variable.attrs
    if kind in _NUMBER_KINDS or kind == "boolean":
        values = np.where(pd.isna(values), np.nan, values).astype(np.float64)
    # Booleans with gaps are marked the way xarray marks those that it stores as numbers.
    return as_variable(
        variable.dims, values, attrs | {"dtype": "bool"} if kind == "boolean" else attrs
    )


def decoding(variable: xr.Variable, label: str | None = None) -> Decoding:
    """How to read a variable. Nothing is read from a file for it.

    With a `label` to call it by, values that may be codes or true values are refused.
    """
    variable = _unwrapped(variable)
    if not variable.attrs and not variable.encoding:
        return Decoding(_as_numbers(variable))
    is_number, is_from_file = variable.dtype.kind in "iuf", _is_from_file(variable)
    stored = np.dtype(variable.encoding.get("dtype", variable.dtype)) if is_number else None
    screens: list[Screen] = []
    if is_number and label is not None:
        _require_no_scales_by_band(variable, label)
    if variable.attrs.keys() & _ENCODING_ATTRS:
        attrs = _as_cf(variable)
        if variable.dtype.kind == "b":  # a comparison, which has kept the attrs of its numbers
            attrs = {key: value for key, value in attrs.items() if key not in _ENCODING_ATTRS}
        elif is_number and not is_from_file:
            attrs, screens = _after_arithmetic(variable, attrs, label or "A variable")
            is_from_file = variable.dtype.kind != "f"
        raw = xr.Dataset({"values": variable.to_base_variable()})
        raw["values"].attrs = attrs
        raw["values"].encoding = {k: v for k, v in variable.encoding.items() if k not in attrs}
        raw = xr.decode_cf(raw, decode_times=False, decode_timedelta=False, decode_coords=False)
        was_on_disk, variable = is_on_disk(variable), raw["values"].variable
        if not was_on_disk and variable.chunks is None:
            variable = variable.load()
    if stored is not None and is_from_file:
        screens += _default_fill(variable) + _valid_range(variable, stored, label)
        screens += _rounded_fill(variable)
    return Decoding(_as_numbers(variable), tuple(screens))


def lone_gap_code(variable: xr.Variable) -> tuple[xr.Variable, int] | None:
    """Small integers of a file whose only encoding is a gap code, as in a map of land cover."""
    attrs, dtype = variable.attrs, variable.dtype
    if "_FillValue" not in attrs or dtype.kind not in "iu" or dtype.itemsize > 2:
        return None
    neutral = {"_FillValue": attrs["_FillValue"], "scale_factor": 1, "add_offset": 0}
    stated = attrs.keys() & {*_ENCODING_ATTRS, *_RANGE_ATTRS, "scales", "offsets"}
    is_plain = all(np.ndim(attrs[key]) == 0 and attrs[key] == neutral.get(key) for key in stated)
    if not is_plain or not _is_from_file(variable) or not isinstance(attrs["_FillValue"], Integral):
        return None
    bare = variable.copy(deep=False)
    bare.attrs = {key: value for key, value in attrs.items() if key not in stated}
    return bare, int(attrs["_FillValue"])


def screened(screens: tuple[Screen, ...], values: Array) -> Array:
    for screen in screens:
        values = screen(values)
    return values


def _screened_chunk(screens: tuple[Screen, ...], label: str, values: Array) -> Array:
    """A chunk cannot change its dtype to make room for a gap."""
    result = screened(screens, values)
    if result.dtype.kind != values.dtype.kind:
        raise InputError(
            f"{label} holds {values[np.isnan(result)][0]}, which marks a gap, in chunks of "
            "integers. Mask it with .where(...), or .load() the variable."
        )
    return result.astype(values.dtype, copy=False)


def decoded(variable: xr.Variable, label: str | None = None) -> xr.Variable:
    """The values that a variable means: without codes and packing, and numbers as numbers."""
    variable, screens = decoding(variable, label)
    if not screens:
        return variable
    data = variable.data
    if variable.chunks is None:
        data = screened(screens, data)
    else:
        screen = partial(_screened_chunk, screens, label or "A variable")
        data = data.map_blocks(screen, meta=data)
    return xr.Variable(variable.dims, data, variable.attrs)


def flags_of(attrs: Mapping[Hashable, Any]) -> Array:
    """The CF flag values, which mark a variable as classes."""
    stated = attrs.get("flag_values", ())
    return _numbers(stated) if isinstance(stated, str) else np.ravel(stated)
