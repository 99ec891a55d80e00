"""Geometry: distances, polygons, variograms, and reading a grid at points."""
