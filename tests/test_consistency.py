"""The checker, against verdicts and risks that were worked out by other means."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polymargin import check_consistency
from polymargin.losses import Bounded, Truncated
from polymargin.multiclass import Absolute

DOCS, CLOSE = Path(__file__).parents[1] / "docs", [0.45, 0.4, 0.15]


def test_the_manuals_table_is_what_the_checker_says():
    assert runpy.run_path(str(DOCS / "claims.py"))["table"]() in (
        DOCS / "consistency.md"
    ).read_text("utf-8")


@pytest.mark.parametrize(
    ("loss", "form", "chances", "risk"),
    [
        ("dwd", "angle", [0.6, 0.4, 0], 0),
        (Bounded(1), "angle", CLOSE, 0.3),
        ("hinge", Absolute(0.75), CLOSE, 0.75 * 0.15 * 6 + 0.25 * 3 * (0.55 + 0.6)),
        (Truncated(floor=0), "reinforced", CLOSE, 0.725),
        ("least_squares", "angle", [0.4, 0, 0.6], 0),
        ("hinge", "crammer_singer", CLOSE, 1),
        ("hinge", "weston_watkins", [0.35, 0.25, 0.4], 1.75),
    ],
)
def test_known_counterexamples(loss, form, chances, risk):
    found = check_consistency(loss, form, 3, probabilities=chances)
    assert not found
    assert found.risk == pytest.approx(risk, abs=1e-7)
    assert np.delete(found.margins, np.argmax(chances)).max() >= found.margins[np.argmax(chances)]
    assert "Not Fisher consistent" in str(found)


def test_known_minimisers():
    found = check_consistency("least_squares", "reinforced", 3, probabilities=[0.2, 0.5, 0.3])
    assert_allclose(found.margins, 3 * found.probabilities - 1, atol=1e-5)
    assert "not a proof" in str(found)
    logs = np.log(np.array(CLOSE[:2]) / CLOSE[2])
    t = logs.sum() / (1 - 2 * 0.25)
    assert_allclose(
        check_consistency(Bounded(0.25), "angle", probabilities=CLOSE).margins,
        [*logs + t / 4, -t],
        atol=1e-4,
    )


@pytest.mark.parametrize(
    ("loss", "form", "is_consistent"),
    [
        ("hinge", "angle", False),
        ("hybrid", "angle", False),
        ("hybrid", "reinforced", True),
        ("hybrid", "lee_lin_wahba", True),
    ],
)
def test_other_verdicts(loss, form, is_consistent):
    assert bool(check_consistency(loss, form, 3)) == is_consistent


@pytest.mark.parametrize(("k", "floor"), [(3, -1), (4, 0), (5, -2)])
def test_the_truncated_reinforced_hinge_holds_exactly_to_its_bound(k, floor):
    own, other = min(k, 1 - floor), min(k, (k - 1) * (1 - floor))
    assert check_consistency(Truncated(floor=floor), Absolute(own / (own + other)), k)
    assert not check_consistency(Truncated(floor=floor), Absolute(own / (own + other) + 0.01), k)


@pytest.mark.parametrize(
    "form", ["weston_watkins", "crammer_singer", "reinforced", "lee_lin_wahba"]
)
@pytest.mark.parametrize(
    ("k", "loss"),
    [(2, "truncated_hinge"), (5, "truncated_hinge"), (3, Truncated("logistic")), (4, "bounded")],
)
def test_every_default_is_consistent(k, loss, form):
    assert check_consistency(loss, form, k)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_classes": 1}, "from 2 to"),
        ({"probabilities": [0.5, 0.6, 0]}, "sum to 1"),
        ({"probabilities": [0.4, 0.4, 0.2]}, "likeliest"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        check_consistency("hinge", **options)
