"""A fitted estimator, with any others inside it, as the file's fields and back."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from polymargin import kernels
from polymargin.estimators import doubts, treatment, validation
from polymargin.estimators.anova import AnovaEstimator
from polymargin.estimators.classifier import Classifier
from polymargin.estimators.inverse import InverseProblem
from polymargin.estimators.local import LocalClassifier
from polymargin.estimators.rejecting import RejectingClassifier
from polymargin.estimators.treatment import TreatmentRule
from polymargin.model_file import common, parameters
from polymargin.model_file.archive import Fields, Record, Section
from polymargin.stakes import Stakes
from polymargin.treatment.adjustment import Adjustment
from polymargin.treatment.value import Mean, Value


def is_ours(estimator: Any) -> bool:
    """A subclass is not: it has the user's own code."""
    return type(estimator) in parameters.ESTIMATORS.values()


def write(estimator: Any, name: str) -> Fields:
    """`name` is the parameter that it came from, if it is inside another."""
    if not is_ours(estimator):
        raise parameters.refusal(estimator, name)
    check_is_fitted(estimator)
    fields = {
        "estimator": type(estimator).__name__,
        "parameters": parameters.encode_all(estimator, name),
        "fit": Section(_write_fit(estimator)),
        "source": getattr(estimator, "source_", None),
    }
    _check_live_parameters(estimator)
    return fields


def read(record: Record) -> Any:
    kind = parameters.ESTIMATORS[record["estimator"]]
    estimator = kind(**parameters.decode_all(record["parameters"]))
    estimator._adopt(*_read_fit(estimator, record.section("fit")))
    _check_live_parameters(estimator)
    if "source" in record:
        estimator.source_ = dict(record["source"])
    return estimator


def _check_live_parameters(estimator: Any) -> None:
    """Those that a fitted estimator still reads, when it answers."""
    get_tags(estimator)  # A wrapper takes these from the estimator that it was given.
    validation.check_parameters({"n_jobs": getattr(estimator, "n_jobs", None)})
    if isinstance(estimator, Classifier):
        Stakes.of(estimator.costs, estimator.priors, estimator.classes_)
    if isinstance(estimator, TreatmentRule):
        validation.check_parameters({"min_propensity": estimator.min_propensity}, treatment.RULES)
    if isinstance(estimator, InverseProblem) and estimator.operator is not None:
        if not isinstance(estimator.operator, kernels.Kernel):
            raise ValueError(f"operator must be None or a kernel; got {estimator.operator!r}.")
        estimator.operator.check()


def _write_fit(estimator: Any) -> Fields:
    if isinstance(estimator, RejectingClassifier):
        return _write_rejecting(estimator)
    if isinstance(estimator, TreatmentRule):
        return _write_treatment(estimator)
    if isinstance(estimator, AnovaEstimator | InverseProblem):
        from polymargin.model_file import anova  # These import Numba, which is slow.

        if isinstance(estimator, InverseProblem):
            return anova.write_recovery(estimator._model) | common.write_columns(estimator._columns)
        return anova.write(estimator._model)
    from polymargin.model_file import kernel

    is_local = isinstance(estimator, LocalClassifier)
    return kernel.write_local(estimator._model) if is_local else kernel.write(estimator._model)


def _read_fit(estimator: Any, record: Record) -> tuple[Any, ...]:
    """What the estimator adopts."""
    if isinstance(estimator, RejectingClassifier):
        return _read_rejecting(record)
    if isinstance(estimator, TreatmentRule):
        return _read_treatment(record)
    if isinstance(estimator, AnovaEstimator | InverseProblem):
        from polymargin.model_file import anova

        if isinstance(estimator, InverseProblem):
            return anova.read_recovery(record), common.read_columns(record)
        return (anova.read(record),)
    from polymargin.model_file import kernel

    is_local = isinstance(estimator, LocalClassifier)
    return (kernel.read_local(record) if is_local else kernel.read(record),)


def _write_rejecting(classifier: RejectingClassifier) -> Fields:
    reference, space = classifier._reference, classifier._space
    fields = {
        "classifier": write(classifier.estimator_, "estimator"),
        **common.write_labels(classifier.classes_, "classes"),
        "unknown_label": parameters.encode(classifier.unknown_label_, "unknown_label"),
        "threshold": classifier.threshold_,
        "doubts": reference.doubts,
        "predicted": reference.predicted,
        "weights": reference.weights,
    }
    if space is not None:
        fields |= common.write_columns(space.columns) | common.write_vectors(space.rows)
        fields["vector_classes"] = space.codes
        fields["view"] = common.write_scaling(space.scaling, "view", fields)
    return fields


def _read_rejecting(record: Record) -> tuple[Any, ...]:
    classifier, space = read(record.child("classifier")), None
    classes = common.read_labels(record, "classes")
    if not (is_classifier(classifier) and np.isin(classifier.classes_, classes).all()):
        raise ValueError("the classifier inside it has other classes")
    if "view" in record:
        columns = common.read_columns(record)
        scaling = common.read_scaling(record, "view", record["view"], columns)
        codes = record.positions("vector_classes", len(classes))
        rows = common.read_vectors(record, len(codes), scaling.width)
        space = doubts.Space(columns, scaling, rows, codes)
    predicted = record.positions("predicted", len(classes))
    reference = doubts.Reference(
        record.floats("doubts", len(predicted), 1 if space is None else 2),
        predicted,
        record.floats("weights", len(predicted)),
    )
    unknown_label = parameters.decode(record["unknown_label"])
    return classifier, space, reference, classes, unknown_label, float(record["threshold"])


def _write_treatment(rule: TreatmentRule) -> Fields:
    models, value = rule._models, rule.value_
    return {
        "rule": write(rule.estimator_, ""),
        "baseline": write(models.baseline, "baseline"),
        "effects": [write(effect, "") for effect in models.effects],
        "propensity": None
        if models.propensity is None
        else write(models.propensity, "propensity_model"),
        **common.write_labels(rule.arms_, "arms"),
        "propensities": rule.propensities_,
        "values": np.array([value.doubly_robust, value.ipw, value.gain, *value.arms.values()]),
        "shares": np.array(list(value.shares.values())),
        "best_arm": list(value.arms).index(value.best_arm),
        "gains_are_rewards": rule._are_gains_rewards,
    }


def _read_treatment(record: Record) -> tuple[Any, ...]:
    rule, arms = read(record.child("rule")), common.read_labels(record, "arms")
    models = Adjustment(
        read(record.child("baseline")),
        [read(child) for child in record.children("effects")],
        read(record.child("propensity")) if "propensity" in record else None,
    )
    if rule.classes_.tolist() != list(range(len(arms))) or len(models.effects) != len(arms):
        raise ValueError("the rule does not match the arms")
    labels, lines = arms.tolist(), record.floats("values", 3 + len(arms), 4).tolist()
    doubly_robust, ipw, gain, *by_arm = map(Mean._make, lines)
    value = Value(
        doubly_robust,
        ipw,
        gain,
        labels[record["best_arm"]],
        dict(zip(labels, by_arm, strict=True)),
        dict(zip(labels, record.floats("shares", len(arms)).tolist(), strict=True)),
    )
    chances = record.floats("propensities", None)
    return rule, models, arms, value, chances, bool(record["gains_are_rewards"])
