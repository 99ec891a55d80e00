"""Every built-in metric as an object, and by name."""

from xassess.errors import InputError, did_you_mean
from xassess.metrics.continuous import ContinuousScores
from xassess.metrics.metric import Dims, Metric, Result


class AllScores(ContinuousScores[Result]):
    """The methods of all families."""


class Catalogue(AllScores[Metric]):
    """The scoring methods, each returning its `Metric` for use in `metrics([...])`."""

    def _score(self, metric: Metric, dim: Dims) -> Metric:
        return metric


catalogue = Catalogue()
NAMES = tuple(name for name in dir(Catalogue) if not name.startswith("_"))


def find_metric(metric: str | Metric) -> Metric:
    if isinstance(metric, Metric):
        return metric
    name = str(metric).strip().lower()
    if name not in NAMES:
        raise InputError(f"There is no metric {metric!r}.{did_you_mean(name, NAMES)}")
    return getattr(catalogue, name)()
