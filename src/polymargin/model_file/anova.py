"""An ANOVA fit, and an inverse problem's, as the file's fields and back."""

import math
from dataclasses import replace

import numpy as np

from polymargin import kernels
from polymargin.anova import axes, integrals, layout
from polymargin.anova.coverage import Coverage
from polymargin.anova.design import Design
from polymargin.anova.fitting import Evidence
from polymargin.anova.model import AnovaModel
from polymargin.anova.surface import Surface
from polymargin.anova.terms import LandmarkTerm, TensorTerm, Term, n_pieces
from polymargin.anova.variables import Levels, Line, Spline, Squeeze, Variable
from polymargin.model_file import common, parameters
from polymargin.model_file.archive import Fields, Record
from polymargin.tables import Columns

_PLACE = {"column": "column", "name": "name", "label": "label"}
_VARIABLES: dict[str, tuple[type[Variable], dict[str, str]]] = {
    "line": (Line, _PLACE | {"mean": "mean", "spread": "spread"}),
    "spline": (Spline, _PLACE | {"low": "low", "width": "width", "periodic": "is_periodic"}),
    "factor": (Levels, _PLACE | {"n_levels": "n_levels", "ordered": "is_ordered"}),
}
_EVIDENCE = {
    "held": "held",
    "mean_loss": "mean_loss",
    "objective": "objective",
    "noise_variance": "noise",
    "criterion": "criterion",
    "scores": "scores",
    "iterations": "n_passes",
    "converged": "converged",
}
_RECOVERY = {
    "prior_variance": "variance",
    "alpha": "alpha",
    "edf": "edf",
    "noise_variance": "noise",
    "gcv": "gcv",
}


def write(model: AnovaModel) -> Fields:
    surface, coverage, evidence = model.surface, model.coverage, model.evidence
    return {
        **common.write_columns(model.columns),
        "fill": model.fill,
        "formula_terms": model.terms,
        "terms": [_write_term(term) for term in surface.design.terms[1:]],
        "coef": surface.coef,
        "covariance": surface.covariance,
        "prior_variances": surface.variances,
        "readout": model.readout,
        "intercept": model.intercept,
        **common.write_rule(model.rule),
        "reference": model.reference,
        "rows": coverage.rows,
        "row_weights": coverage.weights,
        "ranges": np.array([coverage.low, coverage.high]),
        "n_rows": model.n_rows,
        "fenced": model.fenced,
        "alphas": common.write_lists(evidence.alphas),
        "edf": evidence.edf,
        "precisions": evidence.precisions,
        **common.write_fields(evidence, _EVIDENCE),
    }


def read(record: Record) -> AnovaModel:
    columns, rule = common.read_columns(record), common.read_rule(record)
    surface, every = _read_surface(record, columns), range(len(columns.levels))
    shape, n_outputs = surface.coef.shape, common.n_outputs(rule)
    if shape[0] != (np.count_nonzero(rule.class_weights) - 1 if rule else 1):
        raise ValueError("the functions do not match the classes")
    # Only numbers are filled: a factor's cell is a position among its levels.
    is_number = [levels is None for levels in columns.levels]
    return AnovaModel(
        columns,
        np.where(is_number, record.floats("fill", len(every)), np.nan),
        {name: tuple(every[i] for i in own) for name, own in record["formula_terms"].items()},
        surface,
        record.floats("readout", n_outputs, shape[0]),
        record.floats("intercept", n_outputs),
        rule,
        range(len(rule.classes))[record["reference"]] if rule else None,
        _read_coverage(record, columns),
        Evidence(
            common.read_lists(record["alphas"]),
            record.floats("edf", *shape),
            record.floats("precisions", *shape),
            **common.read_fields(record, _EVIDENCE, Evidence),
        ),
        record.value("n_rows", int),
        record.value("fenced", list[str]) if "fenced" in record else [],
    )


def _read_surface(record: Record, columns: Columns) -> Surface:
    (q, size), terms = (coef := record.floats("coef", None, None)).shape, []
    covariance, left = record.floats("covariance", coef.size, coef.size), size - 1
    for child in record.children("terms"):
        terms.append(_read_term(child, columns, min(left, layout.MOST_UNKNOWNS)))
        left -= sum(terms[-1].ranks)
    if left:
        raise ValueError("the terms do not match the coefficients")
    design = Design(terms)
    variances = record.floats("prior_variances", len(design.pieces), q)
    return Surface(design, coef, covariance, variances)


def _read_coverage(record: Record, columns: Columns) -> Coverage:
    rows = record.floats("rows", None, len(columns.levels))
    for cells, levels in zip(rows.T, columns.levels, strict=True):
        if levels is not None and not np.isin(cells, range(len(levels))).all():
            raise ValueError("rows.npy has an unknown level")
    low, high = record.floats("ranges", 2, rows.shape[1])
    return Coverage(rows, record.floats("row_weights", len(rows)), low, high)


def _write_term(term: Term) -> Fields:
    variables = [
        {"kind": tag, **common.write_fields(variable, names)}
        | {"squeeze": getattr(variable, "squeeze", None)}
        for variable in term.variables
        for tag, (kind, names) in _VARIABLES.items()
        if isinstance(variable, kind)
    ]
    if isinstance(term, LandmarkTerm):
        pairs = zip(term.landmarks, term.whitenings, strict=True)
        pieces = [{"landmarks": places, "whitening": mixing} for places, mixing in pairs]
        return {"variables": variables, "pieces": pieces}
    assert isinstance(term, TensorTerm)
    for fields, axis in zip(variables, term.axes, strict=True):
        fields |= {"line": axis.line, "smooth": axis.smooth, "knots": axis.breaks}
    return {"variables": variables}


def _read_term(record: Record, columns: Columns, most_features: int) -> Term:
    """A term is the product of its variables, so its size is checked before it is built."""
    children = record.children("variables")
    variables = tuple(_read_variable(child, columns) for child in children)
    if "pieces" not in record:
        bases = tuple(map(_read_axis, children, variables))
        is_too_wide = math.prod(axis.size for axis in bases) > layout.MOST_RAW
        n_features = math.prod(axis.line.shape[1] + axis.smooth.shape[1] for axis in bases)
        if is_too_wide or not 0 < n_features <= most_features:
            raise ValueError("the terms do not match the coefficients")
        return TensorTerm(variables, bases)
    pieces = record.children("pieces")
    if len(pieces) != n_pieces(variables):
        raise ValueError("a term's pieces do not match its variables")
    landmarks = tuple(piece.floats("landmarks", len(variables), None) for piece in pieces)
    whitenings = tuple(
        piece.floats("whitening", places.shape[1], places.shape[1])
        for piece, places in zip(pieces, landmarks, strict=True)
    )
    return LandmarkTerm(variables, landmarks, whitenings)


def _read_variable(record: Record, columns: Columns) -> Variable:
    kind, names = _VARIABLES[record["kind"]]
    variable = kind(**common.read_fields(record, names, kind))
    numbers = [value for value in vars(variable).values() if isinstance(value, float)]
    if not np.isfinite(numbers).all() or 0 in map(vars(variable).get, ("width", "spread")):
        raise ValueError(f"the scale of {variable.label} is zero or not finite")
    if getattr(variable, "n_levels", 0) != len(columns.levels[variable.column] or ()) or (
        kind is Levels and columns.levels[variable.column] is None
    ):
        raise ValueError(f"{variable.label} does not match its column's levels")
    if isinstance(variable, Spline) and "squeeze" in record:
        return replace(variable, squeeze=Squeeze(*map(float, record["squeeze"])))
    return variable


def _read_axis(record: Record, variable: Variable) -> axes.Axis:
    breaks, table, size = None, None, getattr(variable, "n_levels", 1)
    if isinstance(variable, Spline):
        breaks = record.floats("knots", None)
        if not (2 <= len(breaks) <= layout.MOST_RAW and (np.diff(breaks) > 0).all()):
            raise ValueError(f"the knots of {variable.label} are too few, too many or not in order")
        table, size = axes.polynomials(breaks), len(breaks) + 2
    line = record.floats("line", size, int(variable.has_line))
    smooth = record.floats("smooth", size, None if variable.has_smooth else 0)
    return axes.Axis(line, smooth, breaks, table)


def write_recovery(recovery: integrals.Recovery) -> Fields:
    features = recovery.features
    return {
        "domain": np.array(features.domain, dtype=np.float64),
        "nodes": recovery.quadrature.nodes,
        "node_weight": float(recovery.quadrature.weight),
        "kernel": parameters.encode(features.kernel, "kernel"),
        "landmarks": features.landmarks,
        "mixing": features.mixing,
        "coef": recovery.coef,
        "covariance": recovery.covariance,
        **common.write_fields(recovery, _RECOVERY),
    }


def read_recovery(record: Record) -> integrals.Recovery:
    (low, high), landmarks = record.floats("domain", 2), record.floats("landmarks", None, 1)
    kernel = kernels.resolve(parameters.decode(record["kernel"]))
    mixing = record.floats("mixing", len(landmarks), None)
    features = integrals.Features(kernel, (low, high), landmarks, mixing)
    size = features(np.array([[low]])).shape[1]  # This also tries the kernel.
    return integrals.Recovery(
        integrals.Quadrature(
            (low, high), record.floats("nodes", None), record.value("node_weight", float)
        ),
        features,
        record.floats("coef", size),
        record.floats("covariance", size, size),
        **common.read_fields(record, _RECOVERY, integrals.Recovery),
    )
