"""A kernel estimator's fit, and a local classifier's, as the file's fields and back."""

import numpy as np

from polymargin import kernels
from polymargin.arrays import Array
from polymargin.bases import functions
from polymargin.estimators.local_study import LocalModel
from polymargin.estimators.model import Evidence, Model, Trust
from polymargin.model_file import common, parameters
from polymargin.model_file.archive import Fields, Record
from polymargin.scaling import Scaling
from polymargin.trend import Trend

_EVIDENCE = {
    "objective": "objective",
    "duality_gap": "duality_gap",
    "converged": "converged",
    "iterations": "n_iter",
    "criterion": "criterion",
    "n_basis": "n_basis",
}


def write(model: Model) -> Fields:
    fields = {
        **common.write_columns(model.columns),
        "kernel": parameters.encode(model.kernel, "kernel"),
        "alpha": model.alpha,
        **common.write_fields(model.evidence, _EVIDENCE),
        "tuning": common.write_lists(model.tuning_results),
        "support": model.support,
        **_write_function(model.function),
        "intercept": model.intercept,
        **common.write_rule(model.rule),
    }
    fields["views"] = [
        common.write_scaling(view, f"view_{i}", fields) for i, view in enumerate(model.scalings)
    ]
    if model.trend is not None:
        trend, fields["trend_coef"] = model.trend
        parameters.encode(trend.function, "unpenalized")  # Refuses the user's code.
        fields["trend"] = common.write_scaling(trend.scaling, "trend", fields)
    if model.trust is not None:
        fields |= {"term_weights": model.trust.weights, "objectives": model.trust.objectives}
    return fields


def read(record: Record) -> Model:
    columns, rule = common.read_columns(record), common.read_rule(record)
    q, support, trend, trust = common.n_outputs(rule), None, None, None
    views = tuple(
        common.read_scaling(record, f"view_{i}", view, columns)
        for i, view in enumerate(record["views"])
    )
    if "support" in record:  # With no views, these are columns of a precomputed kernel.
        support = record.positions("support", np.inf if views else len(columns.levels))
    if "trend" in record:
        scaling = common.read_scaling(record, "trend", record["trend"], columns)
        trend = Trend(scaling, None), record.floats("trend_coef", scaling.width, q)
    if "objectives" in record:
        trust = Trust(record.floats("term_weights", None, None), record.floats("objectives", None))
    return Model(
        columns,
        views,
        kernels.resolve(parameters.decode(record["kernel"])),
        float(record["alpha"]),
        support,
        _read_function(record, support, views, q),
        trend,
        record.floats("intercept", q),
        rule,
        Evidence(**common.read_fields(record, _EVIDENCE, Evidence)),
        common.read_lists(record["tuning"]),
        trust,
    )


def _write_function(function: functions.Function) -> Fields:
    fields: Fields = {"coef": function.coef}
    if isinstance(function, functions.GaussianFunction):
        fields["precision"] = function.precision
    if isinstance(function, functions.GaussianFunction | functions.KernelFunction):
        fields["view_kernel"] = parameters.encode(function.kernel, "kernel")
        fields |= common.write_vectors(function.vectors)
    return fields


def _read_function(
    record: Record, support: Array | None, views: tuple[Scaling, ...], q: int
) -> functions.Function:
    width = sum(view.width for view in views)
    if support is None:
        return functions.LinearFunction(record.floats("coef", width, q))
    coef = record.floats("coef", len(support), q)
    if not views:
        if "vectors" in record:
            raise ValueError("it has support vectors, but no views")
        return functions.PrecomputedFunction(support, coef)
    kernel = kernels.resolve(parameters.decode(record["view_kernel"]))
    vectors = common.read_vectors(record, len(support), width)
    if isinstance(kernel, kernels.Gaussian) and "precision" in record:
        precision = {"float32": "float32", "float64": "float64"}[record["precision"]]
        return functions.GaussianFunction(kernel, vectors, coef, precision)
    function = functions.KernelFunction(kernel, vectors, coef)
    if len(coef):
        function(vectors[:1])  # A kernel names its columns, which must be among these.
    return function


def write_local(model: LocalModel) -> Fields:
    return {
        "along": model.cell,
        "knots": model.knots,
        "fits": [write(fit) for fit in model.models],
        "bandwidth": model.bandwidth,
        "tuning": common.write_lists(model.tuning_results),
    }


def read_local(record: Record) -> LocalModel:
    fits = [read(child) for child in record.children("fits")]
    if len({(fit.columns, len(fit.intercept)) for fit in fits}) != 1:
        raise ValueError("the knots' fits have different columns or classes")
    return LocalModel(
        range(len(fits[0].columns.is_indicator))[record["along"]],
        record.floats("knots", len(fits)),
        fits,
        float(record["bandwidth"]),
        common.read_lists(record["tuning"]),
    )
