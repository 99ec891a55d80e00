"""Several metrics on the fewest states that serve them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from xassess.engine.job import Output
from xassess.fields import Array
from xassess.metrics.metric import Metric
from xassess.states.base import State, Sums
from xassess.states.moments import in_one_pass


@dataclass(frozen=True)
class Formulas:
    """Finishes a job with each metric's value per group."""

    metrics: tuple[Metric, ...]
    groups: tuple[int, ...]
    min_count: int = 1
    #: The sizes of the axes that metrics add.
    axes: Mapping[str, int] = field(default_factory=dict)
    is_weighted: bool = False
    cost = 0

    @cached_property
    def states(self) -> tuple[State, ...]:
        wanted = list(dict.fromkeys(in_one_pass([s for m in self.metrics for s in m.states])))
        covered = [s for s in wanted if any(o != s and o.covers(s) for o in wanted)]
        return tuple(state for state in wanted if state not in covered)

    def sources(self, metric: Metric) -> list[int]:
        """Which of `states` the metric reads."""
        covering = [[other.covers(state) for other in self.states] for state in metric.states]
        return [flags.index(True) for flags in covering] or [0]

    @property
    def outputs(self) -> list[Output]:
        whole = ("pairs",) if self.is_weighted else ("pairs", "cells")
        return [
            Output(
                (*(self.axes[d] for d in m.dims), *self.groups),
                np.int64 if m.counts in whole else np.float64,
            )
            for m in self.metrics
        ]

    def read(self, summaries: Sequence[Array]) -> list[Sums]:
        return [state.read(summary) for state, summary in zip(self.states, summaries, strict=True)]

    def value(self, metric: Metric, views: Sequence[Sums]) -> Array:
        inputs = [views[i] for i in self.sources(metric)]
        value = metric.formula(*inputs)
        if metric.counts == "cells" and not self.is_weighted and not np.iscomplexobj(value):
            return np.rint(value)
        if self.min_count > 1 and not metric.counts:
            return np.where(inputs[0].count.real < self.min_count, np.nan, value)
        return value

    def __call__(self, summaries: Sequence[Array]) -> list[Array]:
        views = self.read(summaries)
        return [self.value(metric, views) for metric in self.metrics]
