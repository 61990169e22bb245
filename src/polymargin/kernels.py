"""Kernels: the spaces in which a model looks for its functions."""

from typing import Any, final

from polymargin import parts

__all__ = ["Gaussian", "Kernel", "Linear", "Precomputed"]


class Kernel(parts.Part):
    """A positive semidefinite function K(x, x′)."""


@final
class Gaussian(Kernel):
    """exp(−gamma·‖x − x′‖²), also named "rbf".

    Parameters
    ----------
    gamma : float or "auto"
        "auto" is tuned with alpha when alpha is tuned. Otherwise it is one over the sum of the
        columns' variances, which is 1/p for p standardised columns.
    """

    def __init__(self, gamma: float | str = "auto") -> None:
        self.gamma = gamma

    def check(self) -> None:
        parts.check_positive_or_auto("gamma", self.gamma)


@final
class Linear(Kernel):
    """x·x′."""


@final
class Precomputed(Kernel):
    """X is the kernel itself: n × n to fit, and new rows × training rows to predict.

    The matrix must be positive semidefinite, or the fit's duality gap proves nothing.
    """


NAMES: dict[str, type[Kernel]] = {
    "gaussian": Gaussian,
    "rbf": Gaussian,
    "linear": Linear,
    "precomputed": Precomputed,
}


def resolve(kernel: Any) -> Kernel:
    """The kernel that a name or an object stands for."""
    return parts.resolve("kernel", kernel, Kernel, NAMES)
