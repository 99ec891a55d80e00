"""Scoring every lead of a forecast on the same valid times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from xassess.engine.job import Codes, Job, Output
from xassess.engine.running import run_first
from xassess.errors import InputError
from xassess.fields import Array, MappedArray, SourceArray, blank, is_present
from xassess.pairing.models import on_common_pairs
from xassess.pairing.pair import MODEL, Pair
from xassess.pairing.side import Side
from xassess.statistics.terms import Mean
from xassess.statistics.tile import OBS, PRED

_DATE = "__date__"


@dataclass(frozen=True)
class _HasEveryLead:
    n_dates: int
    cost = 0

    @property
    def outputs(self) -> list[Output]:
        return [Output((self.n_dates,), np.bool_)]

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        """A lead that is empty throughout, as rain is at step 0, is not waited for."""
        n_leads, _, marks = summaries[0]
        fullest = n_leads.argmax(axis=0)[None]
        return [marks == np.take_along_axis(marks, fullest, axis=0)]


def _zero_if_all_present(*sides: Array) -> Array:
    present = np.all(np.broadcast_arrays(*map(is_present, sides)), axis=0)
    return blank(np.zeros(present.shape, np.float32), np.asarray(present))


def on_common_dates(pair: Pair, sides: Sequence[Side]) -> Side:
    """The observations, missing at valid times for which any lead of any prediction is.

    A run that is absent or all NaN leaves such times too, so this takes a pass over the values.
    """
    obs, *preds = sides
    lead, valid = pair.times.lead_dim, pair.times.valid_times
    if lead is None or valid is None:
        return obs
    dates, inverse = np.unique(valid.values, return_inverse=True)
    numbers = xr.Variable(valid.dims, inverse.reshape(valid.shape))
    along = tuple(dict.fromkeys([*valid.dims, lead]))
    sizes = {dim: pair.sizes[dim] for dim in along}
    if np.bincount(numbers.set_dims(sizes).values.ravel()).max() < sizes[lead]:
        raise InputError(
            f"No valid time is reached by every {lead!r}, so common_dates=True leaves nothing to "
            "score. Select leads that lie a multiple of the step between the starts apart, or "
            "score more starts."
        )
    paired = on_common_pairs(obs.field, *(pred.field for pred in preds))
    present = MappedArray(_zero_if_all_present, (paired, preds[0].field))
    # Each lead has a mark, so that dates with the same total have the same leads.
    marks = np.random.default_rng(0).integers(1, 2**36, sizes[lead]).astype(np.float64)
    job = Job(
        sizes=sizes | present.sizes,
        reduced=along,
        operands={OBS: present, PRED: SourceArray(marks, (lead,))},
        codes=(Codes(SourceArray.of(numbers), len(dates)),),
        states=(Mean(PRED),),
        finish=_HasEveryLead(len(dates)),
    )
    is_common = SourceArray(run_first(job)[0], (_DATE, *job.kept)).take(_DATE, numbers)
    # All models share their pairs, and so their dates.
    is_common = is_common.take(MODEL, xr.Variable((), 0))
    return replace(obs, field=MappedArray(blank, (obs.field, is_common)))
