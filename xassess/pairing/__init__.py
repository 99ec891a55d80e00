"""Matching a prediction with observations, from their metadata."""
