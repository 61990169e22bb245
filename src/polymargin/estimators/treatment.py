"""`TreatmentRule`: outcome-weighted learning, for any number of arms."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.validation import check_is_fitted

from polymargin import losses, multiclass, parts, tables
from polymargin.arrays import Array
from polymargin.estimators import truth, validation
from polymargin.estimators.base import Wrapper
from polymargin.estimators.likelihood import LikelihoodClassifier
from polymargin.estimators.margin import MarginClassifier
from polymargin.estimators.outcomes import encode_labels, read_targets
from polymargin.estimators.regressor import KernelRegressor
from polymargin.treatment.adjustment import Adjusted, Adjustment, as_classification
from polymargin.treatment.trial import Trial, known_chances
from polymargin.treatment.value import Value, evaluate

_MOST_ARMS, _MOST_STRANDED = 50, 0.1
RULES: dict[str, Any] = {
    "baseline": (
        "'auto', None or a regressor",
        lambda v: v is None or parts.is_auto(v) or hasattr(v, "predict"),
    ),
    "propensity_model": (
        "None or a classifier",
        lambda v: v is None or hasattr(v, "predict_proba"),
    ),
    "min_propensity": ("a number between 0 and 0.5", lambda v: parts.is_positive(v) and v < 0.5),
    "cv": ("a number of folds above 1", lambda v: validation.is_count(v) and v > 1),
}


class TreatmentRule(Wrapper):
    """Learns which arm gives each patient the largest reward, and says honestly what that is worth.

    Parameters
    ----------
    loss, multiclass, kernel, penalty, alpha, standardize, missing : as for `MarginClassifier`
        ``loss="bounded"`` is the survey's ROWL. "auto" tunes alpha by the held-out value.
    baseline : "auto", None or a regressor
        It is fitted to the rewards and subtracted, which changes no best arm and cuts the variance.
    propensity_model : classifier, optional
        For propensities that `fit` is not given; by default a linear `LikelihoodClassifier`.
    min_propensity : float
        Estimates are raised to this. If over a tenth of the patients fall below it for some arm,
        the arms overlap too little to be compared, and the data are refused.
    cv : int
        The folds of the cross-fitting.
    random_state, n_jobs : as for `MarginClassifier`

    Attributes
    ----------
    arms_ : array
    value_ : `Value`
        Cross-fitted: each patient is judged by a rule that was tuned and fitted without them.
    estimator_ : `MarginClassifier`
        The rule, whose classes are positions in `arms_`. If linear, it has `coef_`.
    propensities_ : array
        Those used, of the arm that each patient got.
    alpha_, converged_
    """

    def __init__(
        self,
        loss: Any = "logistic",
        multiclass: Any = "angle",
        *,
        kernel: Any = "linear",
        penalty: Any = "l2",
        alpha: float | str = "auto",
        baseline: Any = "auto",
        propensity_model: Any = None,
        min_propensity: float = 0.01,
        cv: int = 5,
        standardize: bool = True,
        missing: str = "error",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.loss = loss
        self.multiclass = multiclass
        self.kernel = kernel
        self.penalty = penalty
        self.alpha = alpha
        self.baseline = baseline
        self.propensity_model = propensity_model
        self.min_propensity = min_propensity
        self.cv = cv
        self.standardize = standardize
        self.missing = missing
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, treatment: Any, reward: Any, propensity: Any = None) -> Self:
        """Larger rewards are better. X must hold only what was known before treatment.

        `propensity` is one number, one for each arm, one for each row (of the arm that it got), or
        one for each row and arm. Without it, it is estimated.
        """
        validation.check_parameters(vars(self), RULES)
        trial = _trial(X, treatment, reward, propensity)
        self._check(trial)
        models = self._adjustment(trial)  # First, so that a refusal of X speaks of all its rows.
        value, gains, chances = self._cross_fit(trial)
        rule = self._learn(trial, gains / chances)
        are_gains_rewards = self.baseline is None and bool((trial.rewards >= 0).all())
        self._adopt(rule, models, trial.arms, value, chances, are_gains_rewards)
        return self

    def predict(self, X: Any) -> Array:
        """The arm that the rule gives each patient."""
        self._admit(X)
        return np.asarray(self.arms_[self.estimator_.predict(X)])

    def margins(self, X: Any) -> Array:
        """A score for each arm, of which the rule gives the highest."""
        self._admit(X)
        return np.asarray(self.estimator_.margins(X))

    def value(
        self, X: Any = None, treatment: Any = None, reward: Any = None, propensity: Any = None
    ) -> Value:
        """The rule's value on new patients; with none given, the cross-fitted one."""
        check_is_fitted(self)
        if X is None:
            return self.value_
        trial = _trial(X, treatment, reward, propensity, self.arms_)
        if trial.chances is None and self._models.propensity is None:
            raise ValueError(
                "The rule was fitted with known propensities, so give these patients' too."
            )
        adjusted, chosen = self._models(X), self.estimator_.predict(X)
        return evaluate(
            self.arms_,
            chosen,
            trial.given,
            trial.rewards,
            self._chances(trial, adjusted),
            adjusted.expected,
        )

    def outcome_ratios(self, X: Any) -> Array:
        """Each arm's expected reward over that of the arm which the rule gives."""
        margins, k = self.margins(X), len(self.arms_)
        method = self.estimator_._rule().method
        assert method is not None
        risk = method.risk(self.arms_, 1 - np.eye(k))
        loss = (risk.robust or risk).layers[0].loss if hasattr(risk, "layers") else None
        is_smooth = isinstance(loss, losses.Logistic | losses.Exponential | losses.LUM)
        is_bounded = isinstance(loss, losses.Bounded) and loss.rate < 1 / (k - 1)
        is_angle = method.form == multiclass.Absolute(1.0) or (
            k == 2 and not getattr(method.form, "other_loss", None)
        )
        if not (self._are_gains_rewards and is_angle and (is_smooth or is_bounded)):
            raise ValueError(
                "Outcome ratios need baseline=None, no negative reward, multiclass='angle', and a "
                "logistic, exponential, LUM or bounded loss, the last with rho below 1/(k − 1)."
            )
        pulls = -loss.slope(margins)  # type: ignore[union-attr]
        return np.asarray(np.take_along_axis(pulls, margins.argmax(axis=1)[:, None], 1) / pulls)

    def _check(self, trial: Trial) -> None:
        counts = np.bincount(trial.given)
        if not 2 <= len(counts) <= _MOST_ARMS:
            raise ValueError(
                f"treatment has {len(counts)} values, and a rule takes 2 to {_MOST_ARMS} arms."
            )
        if counts.min() < 2 * self.cv:
            raise ValueError(
                f"Arm {trial.arms.tolist()[counts.argmin()]!r} has {counts.min()} patients, and "
                f"cv={self.cv} needs {2 * self.cv}."
            )
        if np.ptp(trial.rewards) == 0:
            raise ValueError("Every reward is the same, so there is nothing to learn.")

    @tables.expecting_unseen_levels()
    def _cross_fit(self, trial: Trial) -> tuple[Value, Array, Array]:
        """The rule's value, and each patient's gain and chance, from fits to the other folds."""
        folds = StratifiedKFold(
            self.cv, shuffle=True, random_state=validation.seed(self.random_state)
        )
        splits = list(folds.split(trial.given, trial.given))
        order = np.argsort(np.concatenate([test for _, test in splits]))
        found = [
            self._adjustment(trial.take(train))(tables.take(trial.X, test))
            for train, test in splits
        ]
        adjusted = Adjusted(*(np.concatenate(part)[order] for part in zip(*found, strict=True)))
        chances = self._chances(trial, adjusted)
        gains = trial.rewards if self.baseline is None else trial.rewards - adjusted.baseline
        choices = [
            self._learn(trial.take(train), (gains / chances)[train]).predict(
                tables.take(trial.X, test)
            )
            for train, test in splits
        ]
        chosen = np.concatenate(choices)[order]
        value = evaluate(trial.arms, chosen, trial.given, trial.rewards, chances, adjusted.expected)
        return value, gains, chances

    def _shared(self) -> dict[str, Any]:
        return {"missing": self.missing, "n_jobs": self.n_jobs, "random_state": self.random_state}

    def _adjustment(self, trial: Trial) -> Adjustment:
        is_own = self.baseline is None or parts.is_auto(self.baseline)
        return Adjustment.fit(
            trial,
            KernelRegressor(n_basis=100, **self._shared()) if is_own else self.baseline,
            KernelRegressor(kernel="linear", **self._shared()),
            LikelihoodClassifier(kernel="linear", **self._shared())
            if self.propensity_model is None
            else self.propensity_model,
        )

    def _chances(self, trial: Trial, adjusted: Adjusted) -> Array:
        if trial.chances is not None:
            return trial.chances
        stranded = np.mean(adjusted.chances < self.min_propensity, axis=0)
        if stranded.max() > _MOST_STRANDED:
            raise ValueError(
                f"The arms overlap too little: {stranded.max():.0%} of the patients had under a "
                f"{self.min_propensity:g} chance of {trial.arms.tolist()[stranded.argmax()]!r}. "
                "Keep to patients who could have had any arm, and columns known before treatment."
            )
        return np.maximum(
            adjusted.chances[np.arange(len(trial.given)), trial.given], self.min_propensity
        )

    def _learn(self, trial: Trial, gains: Array) -> MarginClassifier:
        rows, labels, weights = as_classification(trial.given, gains, len(trial.arms))
        # A trace of a row for every arm keeps one that earned nothing among the classes.
        every = np.arange(len(trial.arms))
        rows, labels, weights = (
            np.append(rows, 0 * every),
            np.append(labels, every),
            np.append(weights, np.full(len(every), 1e-3)),
        )
        own = {
            name: getattr(self, name)
            for name in ("loss", "multiclass", "kernel", "penalty", "alpha", "standardize")
        }
        rule = MarginClassifier(**own, **self._shared(), scoring=_held_out_value, calibrate=False)
        rule.fit(tables.take(trial.X, rows), labels, weights, groups=rows)
        return rule.set_params(scoring=None)

    def _adopt(
        self,
        rule: MarginClassifier,
        models: Adjustment,
        arms: Array,
        value: Value,
        chances: Array,
        are_gains_rewards: bool,
    ) -> None:
        self._wrap(rule)
        self._models, self._are_gains_rewards = models, are_gains_rewards
        self.arms_, self.value_, self.propensities_ = arms, value, chances
        self.alpha_, self.converged_ = rule.alpha_, rule.converged_


def _trial(
    X: Any, treatment: Any, reward: Any, propensity: Any, arms: Array | None = None
) -> Trial:
    """With `arms`, these patients need not include them all."""
    X = tables.by_rows(X)
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    try:
        labels, given = _arms(treatment, n_rows)
    except ValueError as fault:
        raise ValueError(f"treatment must have a label for each row: {fault}") from fault
    try:
        rewards = read_targets(reward, n_rows)
    except ValueError as fault:
        raise ValueError(f"reward must have a finite number for each row: {fault}") from fault
    if arms is not None:
        if len(unknown := labels[(positions := truth.positions_among(arms, labels)) < 0]):
            raise ValueError(f"The arms are {tables.listing(arms)}, not {tables.listing(unknown)}.")
        labels, given = arms, positions[given]
    chances = None if propensity is None else known_chances(propensity, labels, given)
    return Trial(X, labels, given, rewards, chances)


def _arms(treatment: Any, n_rows: int) -> tuple[Array, Array]:
    """Doses such as 0.5 are arms too, though they could not be a classifier's labels."""
    doses = np.asarray(treatment)
    if doses.dtype.kind == "f" and doses.shape == (n_rows,) and np.isfinite(doses).all():
        return np.unique(doses, return_inverse=True)
    return encode_labels(treatment, n_rows)


def _held_out_value(rule: MarginClassifier, X: Any, labels: Array, sample_weight: Array) -> float:
    """The weighted share of hits is the value, up to constants. Near ties count in part."""
    margins = rule.margins(X)
    spread = np.std(margins[np.isfinite(margins)]) + 1e-300
    hits = softmax(margins / (0.2 * spread), axis=1)[np.arange(len(labels)), labels]
    return float(np.average(hits, weights=sample_weight))
