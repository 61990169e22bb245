"""A fitted `Model` as the fields and arrays of the file, and back."""

from typing import Any

import numpy as np
from scipy import sparse

from polymargin import kernels
from polymargin.arrays import Array, Matrix
from polymargin.bases import functions
from polymargin.calibration import Calibration
from polymargin.estimators.model import Evidence, Model, Trust
from polymargin.methods import Margin
from polymargin.model_file import parameters
from polymargin.rule import Rule
from polymargin.scaling import Scaling
from polymargin.tables import Columns, CsvStyle
from polymargin.trend import Trend

_EVIDENCE = {
    "objective": "objective",
    "duality_gap": "duality_gap",
    "converged": "converged",
    "iterations": "n_iter",
    "criterion": "criterion",
    "n_basis": "n_basis",
}


class Writer:
    """The file's `fit` object, and its arrays."""

    def __init__(self, model: Model) -> None:
        self.arrays = {"coef": model.function.coef, "intercept": model.intercept}
        self.fields: dict[str, Any] = {
            "column_names": model.columns.names,
            "column_levels": model.columns.levels,
            "numeric_factors": sorted(model.columns.numeric_factors),
            "allows_missing": model.columns.allows_missing,
            "decimal_mark": model.csv.decimal,
            "missing_marks": model.csv.missing,
            "kernel": parameters.encode(model.kernel, "kernel"),
            "alpha": model.alpha,
            **{key: getattr(model.evidence, name) for key, name in _EVIDENCE.items()},
            "tuning": {name: values.tolist() for name, values in model.tuning_results.items()},
            "views": [self._scaling(f"view_{i}", view) for i, view in enumerate(model.scalings)],
        }
        if model.support is not None:
            self.arrays["support"] = model.support
        if model.trend is not None:
            parameters.encode(model.trend[0].function, "unpenalized")  # Refuses the user's code.
            self.fields["trend"] = self._scaling("trend", model.trend[0].scaling)
            self.arrays["trend_coef"] = model.trend[1]
        if model.trust is not None:
            self.arrays |= {
                "term_weights": model.trust.weights,
                "objectives": model.trust.objectives,
            }
        self._function(model.function)
        if model.rule is not None:
            self._rule(model.rule)

    def _scaling(self, name: str, scaling: Scaling) -> dict[str, Any]:
        self.arrays[name] = np.array([scaling.mean, scaling.centre, scaling.factor])
        columns = None if scaling.columns is None else scaling.columns.tolist()
        return {"columns": columns, "sparse": scaling.is_sparse, "summed": scaling.is_summed}

    def _function(self, function: functions.Function) -> None:
        if isinstance(function, functions.GaussianFunction):
            self.fields["precision"] = function.precision
        if isinstance(function, functions.GaussianFunction | functions.KernelFunction):
            self.fields["view_kernel"] = parameters.encode(function.kernel, "kernel")
            vectors: Matrix = function.vectors
            if sparse.issparse(vectors):
                self.arrays |= {"vector_starts": vectors.indptr, "vector_columns": vectors.indices}
            self.arrays["vectors"] = vectors.data if sparse.issparse(vectors) else vectors

    def _rule(self, rule: Rule) -> None:
        self.arrays |= {"class_weights": rule.class_weights, "class_shares": rule.shares}
        if rule.classes.dtype == object:
            self.fields["classes"] = rule.classes.tolist()
        else:
            self.arrays["classes"] = rule.classes
        if rule.method is not None:
            self.fields["loss"] = parameters.encode(rule.method.loss, "loss")
            self.fields["form"] = parameters.encode(rule.method.form, "multiclass")
        if rule.inner_costs is not None:
            self.arrays["inner_costs"] = rule.inner_costs
        if rule.calibration is not None:
            self.fields["calibration_scale"] = rule.calibration.scale
            self.arrays["calibration_offsets"] = rule.calibration.offsets


class Reader:
    """The inverse of `Writer`. Shapes are checked, because compiled loops trust them."""

    def __init__(self, fields: dict[str, Any], arrays: dict[str, Array]) -> None:
        self.fields, self.arrays = fields, arrays
        self.columns = Columns(
            fields["column_names"] and tuple(fields["column_names"]),
            tuple(levels and tuple(levels) for levels in fields["column_levels"]),
            fields["allows_missing"],
            frozenset(fields["numeric_factors"]),
        )

    def model(self) -> Model:
        fields, rule = self.fields, self._rule() if "class_weights" in self.arrays else None
        n_outputs = len(rule.classes) if rule and len(rule.classes) > 2 else 1
        views = tuple(self._scaling(f"view_{i}", view) for i, view in enumerate(fields["views"]))
        support = self.arrays["support"].astype(np.intp) if "support" in self.arrays else None
        trend = None
        if "trend" in fields:
            scaling = self._scaling("trend", fields["trend"])
            trend = Trend(scaling, None), self._floats("trend_coef", scaling.width, n_outputs)
        return Model(
            self.columns,
            views,
            parameters.decode(fields["kernel"]),
            fields["alpha"],
            support,
            self._function(support, sum(view.width for view in views), n_outputs),
            trend,
            self._floats("intercept", n_outputs),
            rule,
            Evidence(**{name: fields[key] for key, name in _EVIDENCE.items()}),
            {name: np.array(values) for name, values in fields["tuning"].items()},
            CsvStyle(fields["decimal_mark"], fields["missing_marks"]),
            Trust(self.arrays["term_weights"], self.arrays["objectives"])
            if "objectives" in self.arrays
            else None,
        )

    def _floats(self, name: str, *shape: int) -> Array:
        if self.arrays[name].shape != shape:
            raise ValueError(f"{name} has shape {self.arrays[name].shape}, not {shape}")
        return np.ascontiguousarray(self.arrays[name], dtype=np.float64)

    def _scaling(self, name: str, view: dict[str, Any]) -> Scaling:
        every = np.arange(len(self.columns.is_indicator))
        columns = None if view["columns"] is None else every[view["columns"]]
        mean, centre, factor = self._floats(name, 3, len(every if columns is None else columns))
        return Scaling(mean, centre, factor, columns, view["sparse"], view["summed"])

    def _function(self, support: Array | None, width: int, n_outputs: int) -> functions.Function:
        if support is None:
            return functions.LinearFunction(self._floats("coef", width, n_outputs))
        coef = self._floats("coef", len(support), n_outputs)
        if "vectors" not in self.arrays:
            return functions.PrecomputedFunction(support, coef)
        kernel = kernels.resolve(parameters.decode(self.fields["view_kernel"]))
        vectors = self._vectors(len(support), width)
        if isinstance(kernel, kernels.Gaussian) and "precision" in self.fields:
            precision = {"float32": "float32", "float64": "float64"}[self.fields["precision"]]
            return functions.GaussianFunction(kernel, vectors, coef, precision)
        return functions.KernelFunction(kernel, vectors, coef)

    def _vectors(self, *shape: int) -> Matrix:
        if "vector_starts" not in self.arrays:
            return self._floats("vectors", *shape)
        cells = tuple(self.arrays[name] for name in ("vectors", "vector_columns", "vector_starts"))
        vectors = sparse.csr_array(cells, shape=shape)
        vectors.check_format(full_check=True)
        return vectors

    def _rule(self) -> Rule:
        fields, arrays = self.fields, self.arrays
        classes = arrays["classes"] if "classes" in arrays else np.array(fields["classes"], object)
        k, method, calibration = len(classes), None, None
        if "loss" in fields:
            method = Margin(parameters.decode(fields["loss"]), parameters.decode(fields["form"]))
        if "calibration_scale" in fields:
            offsets = self._floats("calibration_offsets", k)
            calibration = Calibration(fields["calibration_scale"], offsets)
        return Rule(
            classes,
            self._floats("class_weights", k),
            self._floats("class_shares", k),
            method,
            self._floats("inner_costs", k, k) if "inner_costs" in arrays else None,
            calibration,
        )
