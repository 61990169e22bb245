"""The report's page: self-contained, and with the data's text kept as text."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from conftest import make_blobs

from polymargin import (
    AnovaClassifier,
    KernelRegressor,
    LikelihoodClassifier,
    MarginClassifier,
    RejectingClassifier,
    TreatmentRule,
)
from polymargin.report import assess, figures

LABELS = np.array(["<script>a()</script>", r"$\frac$ {{ 7 * 7 }}", "_企鹅 \x07 بطريق"])
COLUMNS = ['"><img src=x>', "_$x$ & y"]


class Page(HTMLParser):
    def __init__(self, found, path, **options):
        super().__init__()
        self.tags, self.texts = [], []
        found.write_html(path, **options)
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data.strip())

    @property
    def drawn_texts(self):
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        drawings = [ElementTree.fromstring(base64.b64decode(s.split(",")[1])) for s in sources]
        assert not any(part.tag.endswith("script") for svg in drawings for part in svg.iter())
        return {text.strip() for svg in drawings for text in svg.itertext()}


def test_names_and_labels_stay_text_and_nothing_is_fetched(tmp_path):
    X, y = make_blobs(3, 90)
    X, y = pd.DataFrame(X, columns=COLUMNS), LABELS[y]
    model = AnovaClassifier(reference=LABELS[0]).fit(X, y)
    found = assess(model, X, y, held_out=False, cv=2, explain=True)
    page = Page(found, tmp_path / "a.html", target="</title><u>", data_name="<s>", notes=["<a>"])
    assert not {tag for tag, _ in page.tags} & {"script", "u", "s", "a", "iframe", "object"}
    addresses = [
        value for _, own in page.tags for key, value in own.items() if key in ("src", "href")
    ]
    assert addresses
    assert all(address.startswith("data:") for address in addresses)
    shown = {*COLUMNS, LABELS[1], "_企鹅   بطريق"}
    assert shown | {LABELS[0], "</title><u>", "<s>", "<a>"} <= set(page.texts)
    assert shown | {"every alpha, times"} <= page.drawn_texts


def test_the_finding_comes_first_and_the_figures_are_the_assessments(tmp_path):
    model = LikelihoodClassifier(kernel="linear", penalty="l1").fit(*make_blobs(2, p=4))
    X, y = make_blobs(2, 100, p=4, seed=1)
    found = assess(model, X, y, held_out=True, explain=True)
    page = Page(found, tmp_path / "a.html")
    assert page.text.index(f"right for {model.score(X, y):.1%}") < page.text.index("How good")
    assert f"uses {len(model.selected_features_)} of 4 features" in page.text
    assert " ".join(f"{i} {a} {b}" for i, (a, b) in enumerate(found.confusion.counts)) in page.text
    assert {"features in use", "chance that it gave to '1'"} <= page.drawn_texts


@pytest.mark.parametrize(("k", "n_cells"), [(26, 26 * 26), (40, 0)])
def test_many_classes_get_a_numbered_matrix_or_only_their_mistakes(tmp_path, k, n_cells):
    X, y = make_blobs(k, 4 * k)
    y = np.char.add("a long name, " * 20, y.astype(str))
    found = assess(MarginClassifier(alpha=0.01).fit(X, y), X + 1, y, held_out=True)
    page = Page(found, tmp_path / "a.html")
    assert ("numbered like the lines" in page.text) == bool(n_cells)
    assert "The commonest mistakes" in page.text
    assert n_cells < sum(tag == "td" for tag, _ in page.tags) < n_cells + 4 * k + 30


def test_regressors_rejecting_models_and_treatment_rules_have_pages(tmp_path):
    X, y = make_blobs(3, 90)
    regressor, soft = KernelRegressor(alpha=0.01), LikelihoodClassifier(kernel="linear", alpha=0.01)
    rule = TreatmentRule(alpha=0.01, baseline=regressor, cv=2).fit(
        X[::-1], LABELS[y], X[:, 0], 1 / 3
    )
    for model, targets, expected in [
        (regressor.fit(X, y), y, "Rise in squared error"),
        (RejectingClassifier(soft, cv=2).fit(X[y < 2], y[y < 2]), y, "no answer"),
        (rule, X[:, 0], LABELS[0]),
    ]:
        found = assess(model, X, targets, held_out=model is not rule, explain=True)
        assert expected in Page(found, tmp_path / "a.html").texts


def test_a_failure_leaves_the_earlier_page(tmp_path, monkeypatch):
    X, y = make_blobs(2)
    found, path = (
        assess(LikelihoodClassifier(alpha=0.1).fit(X, y), X, y, held_out=True),
        tmp_path / "a",
    )
    path.write_text("earlier")
    monkeypatch.setattr(figures, "image", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        found.write_html(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
