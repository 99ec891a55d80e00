"""The version, which the build and the report read."""

__version__ = "0.1.0"
