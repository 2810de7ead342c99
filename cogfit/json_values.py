"""Conversion of NumPy results to values that strict JSON can represent."""

import math
from typing import Any


def to_strict_json(value: Any) -> Any:
    """Convert `value` recursively to built-in types, replacing NaN and infinite floats with None."""
    if isinstance(value, dict):
        return {key: to_strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_strict_json(item) for item in value]
    if hasattr(value, "tolist"):
        return to_strict_json(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
