"""Classes cut at each side's own climatological quantiles, such as its terciles."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from xassess.engine.anomalies import Climate
from xassess.engine.formulas import Formulas
from xassess.engine.job import Job
from xassess.engine.running import per_value, run
from xassess.fields import Array, Derived, blank
from xassess.metrics.metric import Metric
from xassess.pairing.models import on_common_pairs
from xassess.pairing.side import Side
from xassess.states.labels import number_bins
from xassess.states.series import Evaluate, Series


@dataclass(frozen=True)
class OwnQuantiles:
    levels: tuple[float, ...]
    climate: Climate


def _quantiles(levels: tuple[float, ...], obs: Array, values: Array) -> Evaluate:
    def evaluate(weights: Array) -> Array:
        """As NumPy's default, which for gaps is slow."""
        ordered, n = np.sort(blank(values, weights > 0), axis=1), np.count_nonzero(weights, axis=1)
        place = np.multiply.outer(levels, np.maximum(n - 1, 0))
        low, high = (
            ordered[np.arange(len(n)), own(place).astype(int)] for own in (np.floor, np.ceil)
        )
        return low + place % 1 * (high.astype(np.float64) - low)

    return evaluate


def _binned(values: Array, *edges: Array) -> Array:
    return number_bins(values, np.stack(np.broadcast_arrays(*edges)))


def cut_at_own_quantiles(
    own: OwnQuantiles, sides: Sequence[Side], singles: Sequence[Side], member: Hashable
) -> list[Side]:
    """Each side as class numbers. An ensemble's quantiles pool its members."""
    climate, n = own.climate, len(own.levels)
    # Here the members are a dim of the job, while each side's mean still takes them whole.
    common = on_common_pairs(*(side.field for side in singles)).rename({member: "__members__"})
    state = Series(partial(_quantiles, own.levels), n_values=n)
    edges = tuple(
        Metric(str(i), "", lambda s, i=i: s.values[i], (state,), 1, None) for i in range(n)
    )
    results = []
    for side in sides:
        operands = {"obs": common, "pred": side.field}
        reduced = (*climate.along, *[member] * (member in side.sizes))
        formulas = Formulas(edges, tuple(codes.n for codes in climate.codes), n + 1)
        job = Job(
            climate.sizes(*operands.values()), reduced, operands, climate.codes, (state,), formulas
        )
        field = Derived(_binned, (side.field, *(per_value(job, edge) for edge in run(job))))
        results.append(
            replace(
                side,
                field=field,
                dtype=np.dtype(np.float32),
                attrs={**side.attrs, "flag_values": np.arange(n + 1)},
            )
        )
    return results
