"""Multicategory classification by margins and kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polymargin import datasets, kernels, losses, metrics, multiclass, penalties, plot, report
    from polymargin.consistency import check_consistency
    from polymargin.estimators.anova import AnovaClassifier, AnovaRegressor
    from polymargin.estimators.inverse import InverseProblem
    from polymargin.estimators.likelihood import LikelihoodClassifier
    from polymargin.estimators.local import LocalClassifier
    from polymargin.estimators.margin import MarginClassifier
    from polymargin.estimators.path import regularization_path
    from polymargin.estimators.regressor import KernelRegressor
    from polymargin.estimators.rejecting import RejectingClassifier
    from polymargin.estimators.treatment import TreatmentRule
    from polymargin.model_file import load, save

__version__ = "0.1.0"
__all__ = [
    "AnovaClassifier",
    "AnovaRegressor",
    "InverseProblem",
    "KernelRegressor",
    "LikelihoodClassifier",
    "LocalClassifier",
    "MarginClassifier",
    "RejectingClassifier",
    "TreatmentRule",
    "check_consistency",
    "datasets",
    "kernels",
    "load",
    "losses",
    "metrics",
    "multiclass",
    "penalties",
    "plot",
    "regularization_path",
    "report",
    "save",
]

_HOMES = {
    "check_consistency": "consistency",
    "TreatmentRule": "estimators.treatment",
    "LocalClassifier": "estimators.local",
    "AnovaClassifier": "estimators.anova",
    "AnovaRegressor": "estimators.anova",
    "InverseProblem": "estimators.inverse",
    "KernelRegressor": "estimators.regressor",
    "LikelihoodClassifier": "estimators.likelihood",
    "MarginClassifier": "estimators.margin",
    "RejectingClassifier": "estimators.rejecting",
    "load": "model_file",
    "regularization_path": "estimators.path",
    "save": "model_file",
}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that the command line's help need not wait for scikit-learn.
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
