"""The estimator as a citizen of scikit-learn."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from polymargin import (
    AnovaClassifier,
    AnovaRegressor,
    KernelRegressor,
    LikelihoodClassifier,
    LocalClassifier,
    MarginClassifier,
    RejectingClassifier,
    kernels,
    losses,
    multiclass,
)


@parametrize_with_checks(
    [
        MarginClassifier(),
        MarginClassifier(kernel="linear", missing="impute"),
        MarginClassifier(multiclass="crammer_singer", alpha=0.01),
        MarginClassifier(multiclass="reinforced", alpha=0.001, calibrate=True),
        MarginClassifier(kernel="precomputed", alpha=0.01),
        MarginClassifier("dwd", "angle", kernel="polynomial", alpha=0.001),
        LikelihoodClassifier(),
        LikelihoodClassifier(kernel="matern", n_basis=25, missing="impute"),
        AnovaClassifier(),
        AnovaRegressor(missing="impute"),
        MarginClassifier("truncated_hinge", kernel="linear", alpha=0.01),
        LikelihoodClassifier(kernel="linear", penalty="group_lasso", alpha=0.01),
        LocalClassifier(LikelihoodClassifier(kernel="linear", alpha=0.01), bandwidth=5.0),
        KernelRegressor(),
        KernelRegressor(kernel=kernels.Linear() + kernels.Laplacian()),
        RejectingClassifier(LikelihoodClassifier(alpha=0.01), reject_rate=0),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_over_nested_parameters_in_a_pipeline(blobs):
    X, y = blobs(3, n=120)
    model = MarginClassifier(
        losses.Hinge(), multiclass.Absolute(), kernel=kernels.Gaussian(), alpha=1e-3
    )
    grid = {
        "marginclassifier__kernel__gamma": [0.2, 1e4],
        "marginclassifier__multiclass__own_weight": [0.0, 0.5],
        "marginclassifier__loss__target": ["auto", 2.0],
    }
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3).fit(X, y)
    assert search.best_estimator_[-1].kernel_ == kernels.Gaussian(0.2)
    assert len(np.unique(search.cv_results_["mean_test_score"])) > 2
    assert model.kernel.gamma == "auto"


def test_clone_and_pickle_give_the_same_model(blobs):
    X, y = blobs(3)
    model = MarginClassifier(kernel=kernels.Gaussian()).fit(X, y)
    assert clone(model).get_params() == model.get_params()
    for twin in pickle.loads(pickle.dumps(model)), clone(model).fit(X, y):
        assert_array_equal(twin.predict_proba(X), model.predict_proba(X))


def test_cross_validation_slices_a_precomputed_kernel(blobs):
    X, y = blobs(3, n=90)
    direct = MarginClassifier(kernel=kernels.Gaussian(0.5), alpha=0.01, standardize=False)
    given = MarginClassifier(kernel=kernels.Precomputed(), alpha=0.01)
    assert_allclose(
        cross_val_score(given, rbf_kernel(X, gamma=0.5), y), cross_val_score(direct, X, y)
    )


def test_coefficients_are_in_the_units_of_x(blobs):
    X, y = blobs(3)
    X = X * [100, 0.01] + [5000, -3]
    model = MarginClassifier(kernel="linear", alpha=0.01).fit(X, y)
    assert_allclose(X @ model.coef_.T + model.intercept_, model.decision_function(X), atol=1e-9)


def test_refitting_leaves_nothing_of_the_old_fit_and_a_failed_fit_keeps_it(blobs):
    X, y = blobs(3)
    model = MarginClassifier(kernel="linear").fit(X, y)
    model.set_params(kernel="rbf", alpha=0.01).fit(X, y)
    assert not hasattr(model, "coef_")
    assert not hasattr(model, "predict_proba")
    before = model.margins(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :1], 0 * y)
    assert_array_equal(model.margins(X), before)
