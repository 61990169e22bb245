"""The parts that several kinds of fit have, as the file's fields and back."""

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse

from polymargin import losses, multiclass
from polymargin.arrays import Array, Matrix
from polymargin.calibration import Calibration
from polymargin.methods import Margin
from polymargin.model_file import parameters
from polymargin.model_file.archive import Fields, Record, checked
from polymargin.rule import Rule
from polymargin.scaling import Scaling
from polymargin.tables import MOST_LEVELS, Columns


def write_fields(source: Any, names: dict[str, str]) -> Fields:
    """Plain values. `names` takes the file's keys to the attributes that hold them."""
    return {key: parameters.encode(getattr(source, name), key) for key, name in names.items()}


def read_fields(record: Record, names: dict[str, str], owner: type) -> dict[str, Any]:
    """Each of the type that the dataclass `owner` declares."""
    kinds = {field.name: field.type for field in dataclasses.fields(owner)}
    return {name: record.value(key, kinds[name]) for key, name in names.items()}


def write_lists(arrays: dict[str, Array]) -> Fields:
    return {name: values.tolist() for name, values in arrays.items()}


def read_lists(lists: Fields) -> dict[str, Array]:
    return {name: np.array(values) for name, values in lists.items()}


def write_columns(columns: Columns) -> Fields:
    return {
        "column_names": columns.names,
        "column_levels": columns.levels,
        "numeric_factors": sorted(columns.numeric_factors),
        "ordered_factors": sorted(columns.ordered),
        "allows_missing": columns.allows_missing,
    }


def read_columns(record: Record) -> Columns:
    names = record.value("column_names", list[str] | None)
    lists = record.value("column_levels", list[list[str | None] | None])
    levels = tuple(None if own is None else tuple(own) for own in lists)
    if not levels or (names is not None and len(names) != len(levels)):
        raise ValueError("the columns' names and levels do not match")
    if not all(0 < len(own) <= MOST_LEVELS for own in levels if own is not None):
        raise ValueError("a column has no levels, or too many")
    numeric, ordered = record["numeric_factors"], record.fields.get("ordered_factors", ())
    allows_missing = record.value("allows_missing", bool)
    return Columns(
        names and tuple(names), levels, allows_missing, frozenset(numeric), frozenset(ordered)
    )


def write_scaling(scaling: Scaling, name: str, fields: Fields) -> Fields:
    """Its description. Its numbers go in `fields`, as the array `name`."""
    fields[f"{name}.npy"] = np.array([scaling.mean, scaling.centre, scaling.factor])
    columns = None if scaling.columns is None else scaling.columns.tolist()
    return {
        "columns": columns,
        "sparse": scaling.is_sparse,
        "summed": scaling.is_summed,
        "tamed": list(scaling.tamed),
    }


def read_scaling(record: Record, name: str, view: Fields, columns: Columns) -> Scaling:
    every = np.arange(len(columns.is_indicator))
    chosen = None if view["columns"] is None else every[view["columns"]].ravel()
    mean, centre, factor = record.floats(name, 3, len(every if chosen is None else chosen))
    tamed = tuple(range(len(mean))[column] for column in view.get("tamed", []))
    is_sparse, is_summed = (checked(view[key], bool, key) for key in ("sparse", "summed"))
    return Scaling(mean, centre, factor, chosen, is_sparse, is_summed, tamed)


def write_vectors(vectors: Matrix) -> Fields:
    if not sparse.issparse(vectors):
        return {"vectors": vectors}
    return {
        "vectors": vectors.data,
        "vector_columns": vectors.indices,
        "vector_starts": vectors.indptr,
    }


def read_vectors(record: Record, n_rows: int, width: int) -> Matrix:
    if "vector_starts" not in record:
        return record.floats("vectors", n_rows, width)
    values = record.floats("vectors", None)
    columns = record.positions("vector_columns", width, len(values))
    starts = record.positions("vector_starts", len(values) + 1, n_rows + 1)
    if (np.diff(starts) < 0).any():
        raise ValueError("vector_starts.npy is not in order")
    return sparse.csr_array((values, columns, starts), shape=(n_rows, width))


def write_labels(labels: Array, name: str) -> Fields:
    return {name: parameters.encode(labels.tolist(), name) if labels.dtype == object else labels}


def read_labels(record: Record, name: str) -> Array:
    if name in record.fields:
        return np.array(parameters.decode(record[name]), dtype=object)
    return record.array(name, None)


def write_rule(rule: Rule | None) -> Fields:
    if rule is None:
        return {}
    fields = write_labels(rule.classes, "classes")
    fields |= {"class_weights": rule.class_weights, "class_shares": rule.shares}
    if rule.method is not None:
        fields["loss"] = parameters.encode(rule.method.loss, "loss")
        fields["form"] = parameters.encode(rule.method.form, "multiclass")
    if rule.inner_costs is not None:
        fields["inner_costs"] = rule.inner_costs
    if rule.calibration is not None:
        fields["calibration_scale"] = rule.calibration.scale
        fields["calibration_offsets"] = rule.calibration.offsets
    return fields


def read_rule(record: Record) -> Rule | None:
    if "class_weights" not in record:
        return None
    classes, method, calibration = read_labels(record, "classes"), None, None
    k = len(classes)
    if "loss" in record:
        loss, form = (parameters.decode(record[key]) for key in ("loss", "form"))
        method = Margin(losses.resolve(loss), multiclass.resolve(form))
    if "calibration_scale" in record:
        offsets = record.floats("calibration_offsets", k)
        calibration = Calibration(float(record["calibration_scale"]), offsets)
    if method is None and calibration is None:
        raise ValueError("it has neither a loss nor a calibration")
    return Rule(
        classes,
        record.floats("class_weights", k),
        record.floats("class_shares", k),
        method,
        record.floats("inner_costs", k, k) if "inner_costs" in record else None,
        calibration,
    )


def n_outputs(rule: Rule | None) -> int:
    return len(rule.classes) if rule and len(rule.classes) > 2 else 1
