"""Fitting models over folds, and what follows from that for new data."""

from xassess.crossval.applicability import applicability
from xassess.crossval.cells import CellRegression
from xassess.crossval.fitted import Fitted, fit, prediction_intervals
from xassess.crossval.validate import cross_validate

__all__ = [
    "CellRegression",
    "Fitted",
    "applicability",
    "cross_validate",
    "fit",
    "prediction_intervals",
]
