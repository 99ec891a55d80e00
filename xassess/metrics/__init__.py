"""Metrics: formulas on states, one file per family. No xarray and no dask here."""
