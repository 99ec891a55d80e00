"""The figures of an Assessment, and the report."""

import xassess.drawing  # noqa: F401  (it says what to install, if matplotlib is missing)
