"""A fitted `Model` as the fields and arrays of the file, and back."""

from typing import Any

import numpy as np

from polymargin import kernels
from polymargin.arrays import Array
from polymargin.bases import functions
from polymargin.calibration import Calibration
from polymargin.estimators.model import CsvStyle, Evidence, Model
from polymargin.model_file import parameters
from polymargin.scaling import Scaling
from polymargin.tables import Columns


def describe(model: Model) -> tuple[dict[str, Any], dict[str, Array]]:
    """The file's `fit` object, and its arrays."""
    fields = {
        "column_names": model.columns.names,
        "column_levels": model.columns.levels,
        "allows_missing": model.columns.allows_missing,
        "decimal_mark": model.csv.decimal,
        "missing_marks": model.csv.missing,
        "kernel": parameters.encode(model.kernel, "kernel"),
        "alpha": model.alpha,
        "objective": model.evidence.objective,
        "duality_gap": model.evidence.duality_gap,
        "converged": model.evidence.converged,
        "iterations": model.evidence.n_iter,
        "tuning": {name: values.tolist() for name, values in model.tuning_results.items()},
    }
    arrays = {"coef": model.function.coef, "intercept": model.intercept}
    arrays["class_weights"] = model.class_weights
    if model.classes.dtype == object:
        fields["classes"] = model.classes.tolist()
    else:
        arrays["classes"] = model.classes
    if model.scaling is not None:
        arrays |= {"centre": model.scaling.centre, "factor": model.scaling.factor}
    if model.support is not None:
        arrays["support"] = model.support
    if isinstance(model.function, functions.GaussianFunction):
        fields["precision"], arrays["vectors"] = model.function.precision, model.function.vectors
    if model.calibration is not None:
        fields["calibration_scale"] = model.calibration.scale
        arrays["calibration_offsets"] = model.calibration.offsets
    return fields, arrays


def rebuild(fields: dict[str, Any], arrays: dict[str, Array]) -> Model:
    """The inverse of `describe`. Shapes are checked, because compiled loops trust them."""

    def floats(name: str, *shape: int) -> Array:
        if arrays[name].shape != shape:
            raise ValueError(f"{name} has shape {arrays[name].shape}, not {shape}")
        return np.ascontiguousarray(arrays[name], dtype=np.float64)

    classes = (
        arrays["classes"] if "classes" in arrays else np.array(fields["classes"], dtype=object)
    )
    n_classes = len(classes)
    n_outputs = 1 if n_classes == 2 else n_classes
    columns = Columns(
        fields["column_names"] and tuple(fields["column_names"]),
        tuple(levels and tuple(levels) for levels in fields["column_levels"]),
        fields["allows_missing"],
    )
    kernel, width = parameters.decode(fields["kernel"]), len(columns.is_indicator)
    support, scaling, calibration = None, None, None
    if not isinstance(kernel, kernels.Precomputed):
        scaling = Scaling(floats("centre", width), floats("factor", width))
    if "calibration_scale" in fields:
        calibration = Calibration(
            fields["calibration_scale"], floats("calibration_offsets", n_classes)
        )

    function: functions.Function
    if isinstance(kernel, kernels.Linear):
        function = functions.LinearFunction(floats("coef", width, n_outputs))
    else:
        support = arrays["support"].astype(np.intp)
        coef = floats("coef", len(support), n_outputs)
        if isinstance(kernel, kernels.Gaussian):
            vectors = floats("vectors", len(support), width)
            function = functions.GaussianFunction(
                vectors, coef, float(kernel.gamma), fields["precision"]
            )
        else:
            function = functions.PrecomputedFunction(support, coef)
    return Model(
        classes,
        columns,
        scaling,
        kernel,
        fields["alpha"],
        support,
        function,
        floats("intercept", n_outputs),
        calibration,
        floats("class_weights", n_classes),
        Evidence(
            fields["objective"], fields["duality_gap"], fields["converged"], fields["iterations"]
        ),
        {name: np.array(values) for name, values in fields["tuning"].items()},
        CsvStyle(fields.get("decimal_mark"), fields.get("missing_marks")),
    )
