"""`Assessment`: what was found, and the forms in which it can be had."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from polymargin import files
from polymargin.arrays import Array
from polymargin.report import text, wording
from polymargin.report.classification import Calibration, ClassScores, Confusion
from polymargin.report.explaining import Explanation
from polymargin.report.intervals import Score
from polymargin.report.outcomes import Arm

_FOR_THE_PAGE = "pairs", "tuning", "model"


@dataclass(frozen=True)
class Method:
    """How the rows were kept from the model: "held_out", "cross_validation" or "cross_fitting"."""

    name: str
    n_rows: int
    n_scored: int
    n_folds: int | None = None
    n_refits: int = 0
    notes: list[str] = field(default_factory=list)  # What else bears on the figures.


@dataclass(frozen=True, repr=False, eq=False)
class Assessment:
    """Print it, or use `to_dict` or `write_html`. Parts that do not apply are None.

    Attributes
    ----------
    kind : "classification", "regression" or "treatment"
    method : how the figures were got
    scores : dict of `Score`
    classes, confusion, calibration : for a classifier
    arms : for a treatment rule
    explanation : what the model rests on, if `explain` was asked for
    pairs : for a regressor, the true and the predicted values
    tuning : the results behind the tuning curve
    model : the estimator that was assessed
    """

    kind: str
    method: Method
    scores: dict[str, Score]
    classes: list[ClassScores] | None = None
    confusion: Confusion | None = None
    calibration: Calibration | None = None
    arms: list[Arm] | None = None
    explanation: Explanation | None = None
    pairs: tuple[Array, Array] | None = None
    tuning: dict[str, Array] = field(default_factory=dict)
    model: Any = None

    @property
    def finding(self) -> str:
        """The main result, in a few plain sentences."""
        return " ".join(wording.finding(self))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, without the model or anything about single rows."""
        own = asdict(replace(self, pairs=None, tuning={}, model=None))
        own = {name: value for name, value in own.items() if name not in _FOR_THE_PAGE}
        own["method"]["description"] = wording.method(self)
        own = {"model": type(self.model).__name__, "finding": self.finding, **own}
        return json.loads(json.dumps(own, default=str))  # A label may be a date, say.

    def write_html(
        self,
        path: str | os.PathLike[str],
        *,
        target: str | None = None,
        data_name: str | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        """Write one page that needs no other file. It is either complete, or `path` is untouched.

        `target` names what is predicted, and `data_name` the rows. `notes` are shown with its own.
        """
        from polymargin.report import page  # It imports Matplotlib, which is slow.

        with files.replacing(Path(path)) as file:
            file.write(page.render(self, target, data_name, list(notes)).encode())

    def __repr__(self) -> str:
        return text.render(self)
