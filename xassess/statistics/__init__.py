"""Small mergeable summaries of pairs, and their kernels. No xarray and no dask here."""
