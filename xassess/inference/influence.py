"""How much each run moves a metric: the gradient of its formula times the run's sums."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xassess.engine.formulas import Formulas
from xassess.fields import Array
from xassess.metrics.metric import Metric

# A complex step has no cancellation, so it can be far below any curvature.
_STEP = 1e-12


class RunSums:
    """The summaries of some cells, as (field, run, series) for each state."""

    def __init__(self, formulas: Formulas, summaries: Sequence[Array], n_runs: int) -> None:
        self.formulas = formulas
        self.totals, self.parts = [], []
        for state, summary in zip(formulas.states, summaries, strict=True):
            by_run = summary.reshape(len(summary), summary.shape[1] // n_runs, n_runs, -1)
            total, parts = state.pool(by_run.swapaxes(1, 2).reshape(len(summary), n_runs, -1))
            self.totals.append(total)
            self.parts.append(parts)
        self.views = formulas.read(self.totals)
        self.weights = self.parts[0][1]

    def _nudged(self, source: int, directions: Array) -> list[Any]:
        """Views with one state's sums moved along `directions`, of (field, direction, series)."""
        fields = [total[:, None] for total in self.totals]
        moved = np.repeat(fields[source], directions.shape[1], axis=1).astype(complex)
        moved.imag[: len(directions)] = directions
        fields[source] = moved
        return self.formulas.read(fields)

    def influence(self, metric: Metric) -> Array:
        """The change of the metric, on its scale, that each run brings: (..., run, series)."""
        total: Any = 0
        for source in dict.fromkeys(self.formulas.sources(metric)):
            parts = self.parts[source]
            n_fields, n_runs = parts.shape[:2]
            # The derivative along the runs themselves is cheaper where they are fewer.
            by_field = n_fields < n_runs
            steps = _STEP * np.abs(parts).sum(axis=1) if by_field else np.array(_STEP)
            directions = np.eye(n_fields)[..., None] * steps if by_field else steps * parts
            value = metric.scale.forward(
                self.formulas.value(metric, self._nudged(source, directions))
            )
            slopes = np.imag(value) / np.where(steps == 0, 1, steps)
            total = total + (np.einsum("...fs,frs->...rs", slopes, parts) if by_field else slopes)
        return total
