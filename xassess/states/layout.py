"""Which axes of a tile make up its rows: stretches of memory with evenly spaced values."""

from collections.abc import Sequence
from functools import lru_cache
from math import inf, prod
from typing import NamedTuple

from xassess.fields import Array

# Rows with fewer values than this fill no vector of the processor.
_VECTOR = 8
# Shorter rows cost more in loop overhead than reading across them does.
SHORT_ROW = 24
# Rows this long gain nothing from being joined by copying a small operand.
_LONG_ROW = 256

Axes = tuple[int, ...]


class Spacing(NamedTuple):
    """An array's shape, and its strides counted in values; 0 where it is broadcast."""

    shape: Axes
    steps: Axes

    @classmethod
    def of(cls, array: Array) -> "Spacing":
        size, sizes = array.itemsize, zip(array.shape, array.strides, strict=True)
        return cls(array.shape, tuple([stride // size if n > 1 else 0 for n, stride in sizes]))

    def along(self, inner: Sequence[int], shape: Sequence[int]) -> int | None:
        """How far apart the values of a row lie, if they are evenly spaced."""
        step = expected = self.steps[inner[-1]] if inner else 1
        for axis in reversed(inner):
            if self.steps[axis] != expected:
                return None
            expected *= shape[axis]
        return step


@lru_cache(maxsize=256)  # most tiles and chunks are alike
def choose_row(arrays: tuple[Spacing, ...], shape: Axes, summed: tuple[bool, ...]) -> Axes:
    """The axes that make up a row, outermost first: all kept or all summed."""
    steps = max(arrays[:2], key=lambda array: prod(array.shape)).steps
    order = [axis for axis, n in enumerate(shape) if n > 1]
    if not order:
        return ()
    order.sort(key=lambda axis: -abs(steps[axis]) if steps[axis] else -inf)

    def length(axes: Axes) -> int:
        return prod(shape[axis] for axis in axes)

    def is_cheap(array: Spacing, inner: Axes) -> bool:
        copied = prod(shape[i] if i in inner else n for i, n in enumerate(array.shape))
        is_worth_it = copied * 8 <= prod(shape) and length(inner[1:]) < _LONG_ROW
        return is_worth_it or array.along(inner, shape) is not None

    def grown(is_summed: bool) -> Axes:
        inner: Axes = ()
        for axis in [axis for axis in reversed(order) if summed[axis] == is_summed]:
            wider = (axis, *inner)
            if length(inner) >= SHORT_ROW and not all(is_cheap(array, wider) for array in arrays):
                break
            inner = wider
        return inner

    inner, other = grown(summed[order[-1]]), grown(not summed[order[-1]])
    fills_no_vector = not summed[order[-1]] and length(inner) < _VECTOR
    # Summing across rows whose values lie apart is slower than summing along rather short ones.
    too_short = _VECTOR if summed[order[-1]] else SHORT_ROW
    is_outdone = length(inner) < too_short and length(other) >= 4 * SHORT_ROW
    return other if fills_no_vector or is_outdone else inner
