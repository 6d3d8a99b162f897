"""Helpers for NumPy and Arrow columns that know nothing of any file format."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
# Positions, counts and row numbers.
type Index = NDArray[np.int64]
# A truth value for each row.
type Flags = NDArray[np.bool_]
