"""Keeping each stratum's weight in a survey of which some reference labels are missing."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from xassess.engine.groups import Grouping
from xassess.engine.job import Job, Output
from xassess.engine.running import per_value, run
from xassess.engine.weights import Weights, unlabelled_strata
from xassess.fields import Array, Field, MappedArray, is_present
from xassess.pairing.side import Side
from xassess.states.operands import OBS, PRED, WEIGHT, Operand
from xassess.states.terms import Mean


def _one_if_present(values: Array) -> Array:
    return is_present(values).astype(np.float32)


def _raised(weights: Array, factors: Array) -> Array:
    """Rows without a stratum have no factor, and keep their weight."""
    return weights * np.where(np.isnan(factors), 1, factors)


@dataclass(frozen=True)
class _Factors:
    """Finishes a job with each stratum's weight over that of its labelled samples."""

    labels: Array
    is_one_survey: bool
    cost = 0

    @property
    def outputs(self) -> list[Output]:
        return [Output((len(self.labels),), np.float64)]

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        _, weight, labelled = summaries[0]
        is_lost = (weight > 0) & (labelled == 0)
        if self.is_one_survey and is_lost.any() and labelled.any():
            raise unlabelled_strata(self.labels[is_lost.reshape(len(weight), -1).any(axis=1)])
        # One among many surveys, such as a year, gets no weights and so no scores.
        return [np.where(is_lost.any(axis=0), 0, weight / labelled)]


def keeping_strata(
    weights: Weights,
    strata: Grouping,
    obs: Side,
    predicted: Field,
    sizes: Mapping[Hashable, int],
    reduced: tuple[Hashable, ...],
) -> Weights:
    """The weights, with those of samples that lack an observation spread over their stratum."""
    if not set(strata.codes.field.sizes) & set(reduced):
        return weights
    is_labelled = MappedArray(_one_if_present, (obs.field,))
    operands: dict[Operand, Field] = {OBS: predicted, PRED: is_labelled}
    if weights.field is not None:
        operands[WEIGHT] = weights.field
    is_one_survey = all(dim in reduced for dim in obs.sizes)
    finish = _Factors(np.asarray(strata.coords[strata.dim][1]), is_one_survey)
    job = Job(sizes, reduced, operands, (strata.codes,), (Mean(PRED),), finish)
    (factors,) = run(job)
    if isinstance(factors, np.ndarray) and not (abs(factors - 1) > 1e-12).any():
        return weights
    given = is_labelled if weights.field is None else weights.field
    return replace(weights, field=MappedArray(_raised, (given, per_value(job, factors))))
