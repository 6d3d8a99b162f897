"""Helpers for NumPy and Arrow columns that know nothing of any file format."""

import numpy as np
from numpy.typing import NDArray

# Positions, counts and row numbers.
Index = NDArray[np.int64]
# A truth value for each row.
Flags = NDArray[np.bool_]
