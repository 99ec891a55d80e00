"""Scores, folds and intervals for model predictions on xarray and dask.

Importing it registers the accessor ``.assess`` on Dataset and DataArray.
"""

from xassess.accessor import AssessAccessor
from xassess.assessment import Assessment, assess
from xassess.baselines import climatology, persistence
from xassess.errors import InputError
from xassess.folds import Folds, SpaceBlocks, Splitter, TimeBlocks
from xassess.geo.area import area_weights
from xassess.geo.sampling import sample
from xassess.metrics.catalogue import catalogue
from xassess.metrics.metric import Metric
from xassess.survey import stratified_sample, stratified_weights

__version__ = "0.1.0"
__all__ = [
    "AssessAccessor",
    "Assessment",
    "Folds",
    "InputError",
    "Metric",
    "SpaceBlocks",
    "Splitter",
    "TimeBlocks",
    "area_weights",
    "assess",
    "catalogue",
    "climatology",
    "persistence",
    "sample",
    "stratified_sample",
    "stratified_weights",
]
