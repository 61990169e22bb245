"""A risk that is made of hinges, as the table that the compiled solvers take."""

from dataclasses import dataclass
from functools import cached_property

from polymargin.arrays import Array


@dataclass(frozen=True)
class Hinges:
    """The terms weight · (target − m[plus] + m[minus])₊ that make up the loss of a row.

    Each array has a line for each label and a column for each term. m holds the row's margins,
    which for two classes are f alone, and then a zero, at index `n_margins`.
    """

    plus: Array
    minus: Array
    target: Array
    weight: Array
    n_margins: int
    largest_only: bool = False  # A row pays its largest term, not their sum.

    @cached_property
    def is_absolute(self) -> bool:
        """Whether the terms compare margins with zero, so that their zero sum is a constraint."""
        return self.n_margins > 1 and max(self.plus.max(), self.minus.max()) == self.n_margins
