"""An estimate with its Bayesian interval."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from polymargin import parts
from polymargin.arrays import Array


class Estimate(NamedTuple):
    """A line for each row. With more than two classes, all but the last have a column for each."""

    value: Array
    se: Array
    lower: Array
    upper: Array
    is_extrapolated: Array

    @classmethod
    def normal(
        cls, value: Array, variance: Array, level: Any, is_extrapolated: Array
    ) -> "Estimate":
        """From arrays with a column for each output. A single column is squeezed out."""
        if not (parts.is_number(level) and 0 < level < 1):
            raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")
        value, se = (a[:, 0] if a.shape[1] == 1 else a for a in (value, np.sqrt(variance.clip(0))))
        reach = ndtri((1 + level) / 2) * se
        return cls(value, se, value - reach, value + reach, is_extrapolated)
