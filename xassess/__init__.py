"""Scores, folds and intervals for model predictions on xarray and dask.

Importing it registers the accessor ``.assess`` on Dataset and DataArray.
"""

from xassess.accessor import AssessAccessor
from xassess.assessment import Assessment, assess, triple_collocation
from xassess.baselines import climatology, persistence
from xassess.coords.areas import area_weights
from xassess.crossval import (
    CellRegression,
    Fitted,
    applicability,
    cross_validate,
    fit,
    prediction_intervals,
)
from xassess.errors import InputError
from xassess.folds import (
    KNNDM,
    NNDM,
    Clusters,
    Crossed,
    Folds,
    Forward,
    Groups,
    HoldOut,
    KFold,
    LeaveOneOut,
    OutOfBag,
    SpaceBlocks,
    Splitter,
    TimeBlocks,
    thiessen_weights,
    variogram,
)
from xassess.geo.sampling import sample
from xassess.metrics.catalogue import catalogue
from xassess.metrics.metric import Metric
from xassess.sums import Sums
from xassess.survey import stratified_sample, stratified_weights
from xassess.version import __version__ as __version__

__all__ = [
    "KNNDM",
    "NNDM",
    "AssessAccessor",
    "Assessment",
    "CellRegression",
    "Clusters",
    "Crossed",
    "Fitted",
    "Folds",
    "Forward",
    "Groups",
    "HoldOut",
    "InputError",
    "KFold",
    "LeaveOneOut",
    "Metric",
    "OutOfBag",
    "SpaceBlocks",
    "Splitter",
    "Sums",
    "TimeBlocks",
    "applicability",
    "area_weights",
    "assess",
    "catalogue",
    "climatology",
    "cross_validate",
    "fit",
    "persistence",
    "prediction_intervals",
    "sample",
    "stratified_sample",
    "stratified_weights",
    "thiessen_weights",
    "triple_collocation",
    "variogram",
]
