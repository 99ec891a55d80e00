"""The one exception for bad input, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd


class InputError(ValueError):
    """Input that cannot be used as it is. The message names the cause and the fix."""


def examples(labels: Iterable[object], most: int = 3) -> str:
    """The first few labels, for a message."""
    shown = [str(label) for label in islice(labels, most + 1)]
    if len(shown) > most:
        shown[most] = "..."
    return ", ".join(shown) or "none"


def did_you_mean(name: object, known: Iterable[object]) -> str:
    """A sentence that suggests the nearest known name, or nothing."""
    by_lower_case = {str(option).lower(): option for option in known}
    close = get_close_matches(str(name).lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def shown(label: Any) -> str:
    """A label as short text."""
    if isinstance(label, float | np.floating):
        return f"{label:.7g}"
    if isinstance(label, np.datetime64 | np.timedelta64):
        label = pd.Timestamp(label) if isinstance(label, np.datetime64) else pd.Timedelta(label)
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    return text.removesuffix(" 00:00:00")


def some(labels: Iterable[Any], most: int = 3) -> str:
    return examples(map(shown, labels), most)
