"""Costs and priors as they are typed. A label may itself hold a colon or an equals sign."""

from typing import Any

from polymargin.cli.terminal import UsageError
from polymargin.tables import listing


def parse(costs: list[str], priors: list[str], classes: list[Any]) -> dict[str, Any]:
    """Those of an estimator's `costs` and `priors` that were given."""
    labels, found = {str(label): label for label in classes}, dict[str, Any]()
    if costs:
        pairs = {f"{a}:{b}": (labels[a], labels[b]) for a in labels for b in labels}
        found["costs"] = _numbers("--cost TRUE:PREDICTED=COST", costs, pairs, classes)
    if priors:
        shares = found["priors"] = _numbers("--prior LABEL=SHARE", priors, labels, classes)
        if len(rest := [label for label in classes if label not in shares]) == 1:
            shares[rest[0]] = 1 - sum(shares.values())
    return found


def _numbers(
    form: str, texts: list[str], keys: dict[str, Any], classes: list[Any]
) -> dict[Any, float]:
    found = {}
    for text in texts:
        key, _, number = text.rpartition("=")
        try:
            found[keys[key]] = float(number)
        except (KeyError, ValueError):
            raise UsageError(
                f"Write {form}, where the classes are {listing(classes)}; got {text!r}."
            ) from None
    return found
