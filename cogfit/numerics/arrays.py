"""Aliases for the array types used throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The dtype is float64. NumPy's stubs lose that type in `bincount` and in mixed arithmetic, so it is not declared.
FloatArray = NDArray[Any]
BoolArray = NDArray[np.bool_]
IndexArray = NDArray[np.intp]
