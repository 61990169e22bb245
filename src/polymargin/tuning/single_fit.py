"""Criteria that estimate the leave-one-out score from one fit to all rows."""

from dataclasses import replace

import numpy as np

from polymargin import losses
from polymargin.arrays import Array
from polymargin.calibration import by_class
from polymargin.risks import Risk, Rounding, TermSum
from polymargin.tuning import folds
from polymargin.tuning.held_out import HeldOut
from polymargin.tuning.influence import ON_KINK, Influence
from polymargin.tuning.judge import Judge, Outcome, Trial
from polymargin.tuning.task import Candidate, Task

# Beyond this many unknowns, factorising for leave-one-out takes longer than folds.
FEW_UNKNOWNS = 1000
# A smooth fit need only be near its optimum. A hinge's must show which terms lie on their kinks.
_SMOOTH_TOL, _KINKED_TOL = 1e-4, 1e-7
_MOST_UNKNOWNS = 10_000


def _is_hinge_sum(risk: Risk) -> bool:
    return isinstance(risk, TermSum) and risk.hinges is not None


def _is_wahbas_svm(risk: Risk) -> bool:
    """The binary SVM, or Lee–Lin–Wahba's."""
    if not isinstance(risk, TermSum) or risk.is_relative or len(risk.layers) > 1:
        return False
    loss, sign, *_ = risk.layers[0]
    return bool(loss == losses.Hinge(1.0) and sign[0, 0] <= 0)


_LEAST_SQUARES = "least squares, outside the Crammer–Singer form", lambda risk: risk.is_quadratic
_SCOPES = {
    "alo": (
        "smooth losses and the hinge, outside the Crammer–Singer form",
        lambda risk: not risk.has_kink or _is_hinge_sum(risk),
    ),
    "gcv": _LEAST_SQUARES,
    "rangcv": _LEAST_SQUARES,
    "gacv": (
        "likelihoods, and the hinge with two classes or multiclass='lee_lin_wahba'",
        lambda risk: risk.is_likelihood or _is_wahbas_svm(risk),
    ),
    "rangacv": ("likelihoods", lambda risk: risk.is_likelihood),
    "xi_alpha": ("the hinge", lambda risk: risk.hinges is not None),
}


def check(name: str, risk: Risk, n_unknowns: int) -> None:
    """Refuse a criterion that has no meaning for this risk, or would take hours."""
    scope, applies = _SCOPES[name]
    if not applies(risk):
        others = ["auto", "cv", *(other for other, (_, test) in _SCOPES.items() if test(risk))]
        raise ValueError(f"tuning={name!r} is for {scope}. This model takes {str(others)[1:-1]}.")
    is_exact = name in ("alo", "gcv") or (name == "gacv" and risk.is_likelihood)
    if is_exact and n_unknowns > _MOST_UNKNOWNS:
        raise ValueError(
            f"tuning={name!r} factorises a matrix with a line for each of {n_unknowns} unknowns, "
            f"and the limit is {_MOST_UNKNOWNS}. Use n_basis, 'cv' or a randomised criterion."
        )


class SingleFit(Judge):
    """Scores candidates by a named criterion."""

    def __init__(self, task: Task, name: str, *, is_cautious: bool) -> None:
        self.task, self.name, self.toll = task, name, 1.0 if is_cautious else 0.02
        self._shares, fold = task.sample.case_shares, folds.everything(task.sample)
        self.n_rows = task.sample.n_cases
        if task.risk.has_kink and name != "alo":
            # These ignore the neighbours that take over from a row, so a diagonal kernel would win.
            self.narrowest = 2
        self._held_out = HeldOut([fold], task)
        tol = min(task.settings.tol, _KINKED_TOL if task.risk.has_kink else _SMOOTH_TOL)
        self._settings = replace(task.settings, tol=tol, certify=task.risk.has_kink)

    def attempt(self, candidate: Candidate, best: Trial | None) -> Trial:
        task = self.task
        (fit,) = task.solve(
            candidate, [task.weights], best.solutions if best else [], self._settings
        )
        problem, settings = (
            task.problem(candidate, task.weights),
            task.settings_for(1, task.settings),
        )
        influence = Influence(problem, task.basis(candidate), settings, fit, self._shares)
        if self.name == "alo":
            return self._alo(candidate, influence)
        if self.name == "xi_alpha":
            score = self._xi_alpha(influence)
        elif task.risk.has_kink:
            score = self._svm_gacv(influence)
        else:
            criterion = self._gcv if task.risk.is_quadratic else self._gacv
            if self.name.startswith("ran"):
                score = criterion(influence, influence.probed_leverages(task.seed))
            else:
                score = criterion(influence, influence.leverages(influence.curvature))
        return Trial(candidate, [fit], score, {self.name: score})

    def conclude(self, best: Trial, *, calibrate: bool) -> Outcome:
        (fit,) = best.solutions
        if not (calibrate and self.name == "alo"):
            return Outcome(best.candidate, fit)
        fitted = self._held_out.calibrate([replace(fit, margins=best.notes)])
        shares = fitted.shares(by_class(fit.margins), self.task.weights)
        return Outcome(best.candidate, fit, fitted, shares)

    def _mean(self, by_row: Array) -> float:
        return float(self._held_out.shares @ by_row)

    def _alo(self, candidate: Candidate, influence: Influence) -> Trial:
        is_hinge = self.task.risk.has_kink
        curvature = influence.hinge_curvature(blurred=True) if is_hinge else influence.curvature
        margins = influence.left_out(curvature)
        record = self._held_out.describe(self._held_out.score_by_loss(margins), "alo")
        if is_hinge:  # The span estimate ranks better, but now and then overshoots the risk wildly.
            rigid = influence.left_out(influence.hinge_curvature(blurred=False))
            record["span"] = self._held_out.score_by_loss(rigid).loss
        return Trial(candidate, [influence.fit], record.get("span", record["alo"]), record, margins)

    def _unexplained(self, influence: Influence, leverages: Array) -> Array:
        """I − mean(G·D)."""
        total = np.einsum("iab,ibc->ac", leverages, influence.curvature.blocks(influence.code))
        return np.asarray(np.eye(len(total)) - total / self.n_rows)

    def _gcv(self, influence: Influence, leverages: Array) -> float:
        left = np.mean(self._unexplained(influence, leverages).diagonal())
        return self._mean(influence.expansion.values) / left**2 if left > 0 else np.inf

    def _gacv(self, influence: Influence, leverages: Array) -> float:
        problem, expansion, code = influence.problem, influence.expansion, influence.code
        unexplained = self._unexplained(influence, leverages)
        if np.linalg.eigvals(unexplained).real.min() <= 0:
            return np.inf
        typical = np.tensordot(problem.scales, leverages, 1) / self.n_rows
        shifts = expansion.gradient @ code @ np.linalg.solve(unexplained, typical).T
        # At margins of zero the gradient is minus the row's class code.
        zeros = np.zeros_like(expansion.gradient)
        codes = problem.risk.expand(zeros, problem.labels, Rounding(1.0)).gradient @ code
        return self._mean(expansion.values + np.sum(codes * shifts, axis=1))

    def _svm_gacv(self, influence: Influence) -> float:
        margins, k = by_class(influence.fit.margins), len(self.task.costs)
        is_below = margins < -1 - ON_KINK
        boost = k / (k - np.minimum(is_below.sum(axis=1, keepdims=True), k - 1))
        terms = np.maximum(margins + 1, 0) - ~is_below * by_class(influence.own_pull) * boost
        return self._mean(np.sum(self.task.costs[self.task.responses] * terms, axis=1)) / (k - 1)

    def _xi_alpha(self, influence: Influence) -> float:
        margins, labels = by_class(influence.fit.margins - influence.own_pull), self.task.responses
        margins[np.arange(len(labels)), labels] -= 1e-9  # A tie is an error.
        return self._mean(self.task.costs[labels, margins.argmax(axis=1)])
