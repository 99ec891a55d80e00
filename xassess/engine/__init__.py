"""Chunk, summarise, merge and finish: in memory or as a dask graph."""
