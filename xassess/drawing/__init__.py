"""What all figures share. It is imported on first use, since it needs matplotlib."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError("Figures and reports need matplotlib: pip install matplotlib")
