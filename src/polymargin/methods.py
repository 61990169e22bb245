"""What tells the estimators apart: the risk that each minimises."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from polymargin import losses, multiclass, risks
from polymargin.arrays import Array
from polymargin.tables import listing


class Method(ABC):
    """A recipe for the risk, once the classes are known."""

    is_regression = False

    def takes_costs(self, n_classes: int) -> bool:
        """Whether costs and priors belong inside the risk."""
        return False

    @abstractmethod
    def risk(self, classes: Array, costs: Array) -> risks.Risk: ...


@dataclass(frozen=True)
class Margin(Method):
    loss: losses.Loss
    form: multiclass.Form

    @property
    def is_robust(self) -> bool:
        return self.form.risk(self.loss, 1 - np.eye(2)).robust is not None

    def takes_costs(self, n_classes: int) -> bool:
        return self.form.takes_costs(n_classes)

    def risk(self, classes: Array, costs: Array) -> risks.Risk:
        risk, k = self.form.risk(self.loss, costs), len(classes)
        if not risk.values(np.zeros((k, risk.n_margins)), np.arange(k)).any():
            raise ValueError(
                f"{self.loss!r} is zero at a margin of zero, so its optimum is f = 0, which "
                "classifies nothing. Use the hinge, or make this one of the two losses of "
                "multiclass.Absolute(other_loss=...)."
            )
        return risk


@dataclass(frozen=True)
class Likelihood(Method):
    reference: Any

    def risk(self, classes: Array, costs: Array) -> risks.Risk:
        labels = classes.tolist()
        if self.reference is not None and self.reference not in labels:
            raise ValueError(
                f"reference={self.reference!r} is not among the classes {listing(sorted(labels))}."
            )
        if len(labels) == 2:
            return multiclass.Pairwise().risk(losses.Logistic(), costs)
        index = None if self.reference is None else labels.index(self.reference)
        return risks.Multinomial(len(labels), index)


class Regression(Method):
    is_regression = True

    def risk(self, classes: Array, costs: Array) -> risks.Risk:
        return risks.SquaredError()
