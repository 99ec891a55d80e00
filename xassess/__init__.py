"""Scores, folds and intervals for model predictions on xarray and dask."""

from xassess.errors import InputError

__all__ = ["InputError"]
