"""The dual solver's current point, and the two objectives there."""

from typing import Any, NamedTuple

import numpy as np

from polymargin.arrays import Array
from polymargin.bases.base import FLOAT32_EPSILON, Basis
from polymargin.solvers import selection
from polymargin.solvers.problem import Problem, held

# float32 gives way to float64 when its rounding could move a margin by this much.
_TOLERABLE_NOISE = 0.01


class Assessment(NamedTuple):
    """How good a point is."""

    survey: selection.Survey
    margins: Array
    stretch: float  # The primal is that of the function multiplied by this.
    primal: float
    dual: float
    imbalance: float  # What the dual could be overstated by, if the intercept is off by one.

    @property
    def gap(self) -> float:
        excess = abs(self.primal - self.dual) + self.imbalance
        return excess / self.primal if self.primal > 0 else 1.0


class Iterate:
    """Multipliers, with the function h + intercept that they give.

    While there is an imbalance, the centre of the feature space carries its negative as one more
    coefficient. That keeps the margins steady, and vanishes with the imbalance.
    """

    def __init__(self, problem: Problem, basis: Basis) -> None:
        self.problem, self.basis = problem, basis
        self.multipliers = np.zeros(problem.shape)
        self.h = np.zeros((problem.shape[0], problem.terms.n_margins))
        self.intercept = np.zeros(problem.terms.n_margins)
        self.imbalance = np.zeros(problem.terms.n_margins)
        self.h_at_centre = np.zeros(problem.terms.n_margins)
        # The penalty on the imbalance, as a share of a term's curvature. More shortens every step.
        self.stiffness = 0.01
        self.pace = 0.3  # The share of the method of multipliers' step that follows each sweep.
        self.dtype: Any = np.float32 if basis.float32_pays and basis.float32_is_safe else np.float64

    def move(self, entries: Array, multipliers: Array, intercept: Array) -> None:
        """Set the multipliers at sorted `entries`, and the intercept."""
        steps = multipliers - self.multipliers.ravel()[entries]
        self.multipliers.ravel()[entries] = multipliers
        self.intercept = intercept - intercept.mean() * (len(intercept) > 1)
        moved = steps != 0
        centres, coef = self.problem.coef(entries[moved], steps[moved])
        self.basis.add_product(centres, coef, self.h, self.dtype)
        if self.problem.terms.is_absolute:
            # Margins whose rounded sum is not zero would tilt directions that the dual has flat.
            self.h -= self.h @ np.full((coef.shape[1], 1), 1 / coef.shape[1])
        self.imbalance += np.ones(len(coef)) @ coef
        self.h_at_centre += self.basis.centre.kernel[centres] @ coef
        if self.dtype == np.float32 and self.noise(entries, np.float32) > _TOLERABLE_NOISE:
            self.sharpen()

    def sharpen(self) -> None:
        """Work in float64 from now on."""
        self.dtype = np.float64
        self.recompute()

    def noise(self, entries: Array, dtype: Any) -> float:
        """About how far the rounding of these entries' kernel values can move a margin."""
        rounding = self.basis.rounding[entries // self.problem.shape[1]]
        in_float32 = np.linalg.norm(self.multipliers.ravel()[entries] * rounding)
        return float(in_float32 * np.finfo(dtype).eps / FLOAT32_EPSILON)

    def coef(self) -> tuple[Array, Array]:
        """The support rows and their coefficients."""
        entries = held(self.multipliers)
        return self.problem.coef(entries, self.multipliers.ravel()[entries])

    def recompute(self, ranks: Array | None = None) -> None:
        """Compute h afresh in float64, except on rows that `ranks` shows to be beyond doubt."""
        centres, coef = self.coef()
        self.imbalance = np.ones(len(coef)) @ coef
        self.h_at_centre = self.basis.centre.kernel[centres] @ coef
        is_other = np.full(len(self.h), ranks is None)
        if ranks is not None:
            is_other[np.flatnonzero(ranks.ravel() < selection.REMOTE) // ranks.shape[1]] = True
        is_other[centres] = False
        others = np.flatnonzero(is_other)
        at_others = np.zeros((len(others), self.h.shape[1]))
        self.basis.add_product(centres, coef, at_others, np.float64, others)
        rows = np.append(centres, others)
        exact = np.vstack([self.basis.product(coef, np.float64, centres), at_others])
        drift = np.abs(exact - self.h[rows]).max(initial=0)
        self.h[rows] = exact
        if ranks is not None and drift > _TOLERABLE_NOISE:
            self.sharpen()

    def assess(self, stretch: float, *, with_centre: bool = True) -> Assessment:
        """Evaluate the primal, at the function or at `stretch` times it, and the dual.

        Stretching lifts terms that fall just short, which are costly when alpha is small.
        The dual is an estimate while there is an imbalance, and a bound once there is none.
        """
        centre, imbalance = self.basis.centre, self.imbalance * with_centre
        margins = np.column_stack([np.ones(len(self.h)), -centre.kernel]) @ [
            self.intercept,
            imbalance,
        ]
        margins += self.h
        survey = selection.survey(self.problem, margins, self.multipliers, stretch)
        offset = self.intercept + with_centre * (self.h_at_centre - centre.squared_norm * imbalance)
        pull = float(self.imbalance @ offset)
        penalty = (survey.work - pull) / 2
        primal, stretch = min(
            (survey.loss + penalty, 1.0), (survey.stretched_loss + stretch**2 * penalty, stretch)
        )
        dual = survey.reward - penalty - pull
        return Assessment(survey, margins, stretch, primal, dual, float(np.abs(imbalance).sum()))
