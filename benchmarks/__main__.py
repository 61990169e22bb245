"""Time polymargin beside its peers, and print Markdown tables: `python -m benchmarks`."""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import anova, data, jobs, linear, scale, timing
from polymargin import LikelihoodClassifier, MarginClassifier

# C and gamma, on standardised columns.
SETTINGS = {
    "letter A–M": (10, 0.2),
    "letter": (10, 0.2),
    "spam": (10, 1 / 57),
    "satellite": (10, 0.1),
    "shuttle": (100, 0.5),
    "dna": (10, 1 / 180),
    "vehicle": (10, 1 / 18),
    "digits": (10, 1 / 64),
    "synthetic 500×10×2": (3, 0.1),
    "synthetic 2000×20×2": (3, 0.05),
    "synthetic 20000×40×2": (3, 1 / 40),
    "synthetic 10000×300×2": (3, 1 / 300),
    "synthetic 4000×20×5": (3, 0.05),
}
JOINT = partial(jobs.fit, forms=("weston_watkins", "crammer_singer"))
TYPE_ONE = partial(jobs.fit, forms=("reinforced", "lee_lin_wahba"))

# Each suite's target, job, and data sets.
SUITES = {
    "binary-large": (
        "5×",
        jobs.fit,
        ["letter A–M", "synthetic 20000×40×2", "synthetic 10000×300×2"],
    ),
    "binary-small": ("2×", jobs.fit, ["spam", "synthetic 2000×20×2", "synthetic 500×10×2"]),
    "multiclass": (
        "2×",
        JOINT,
        ["letter", "satellite", "shuttle", "dna", "digits", "synthetic 4000×20×5"],
    ),
    "type-one": ("0.2× of SVC", TYPE_ONE, ["vehicle", "satellite", "dna", "synthetic 4000×20×5"]),
    "predict": (
        "4×; 1× for one row",
        jobs.predict,
        ["letter A–M", "letter", "satellite", "dna", "spam", "synthetic 20000×40×2"],
    ),
    "tuning": ("10×", jobs.tune, ["satellite", "dna", "spam", "digits", "synthetic 4000×20×5"]),
    "probabilities": (
        "2×, with lower log-loss",
        jobs.probabilities,
        ["satellite", "letter", "spam", "dna", "digits", "synthetic 4000×20×5"],
    ),
    "accuracy": ("equal accuracy", jobs.command_line, ["satellite", "letter", "dna", "spam"]),
    "start-up": ("first under 10 s, later within 1 s of SVC", jobs.start_up, ["digits"]),
}
OWN_DATA = {
    "anova": ("20× gss, 2× mgcv", anova.contests),
    "linear": ("2×", linear.fits),
    "paths": ("2× the Python peers, and ahead of glmnet", linear.paths),
    "thinned": ("3×, in 2 GB beyond the data", scale.thinned),
    "million": ("no slower, and more accurate", scale.defaults),
}
NAMES = [*SUITES, *OWN_DATA, "growth"]


def run(suite: str, folder: Path | None) -> None:
    if suite == "growth":
        scale.growth()
    elif suite in OWN_DATA:
        target, contests = OWN_DATA[suite]
        timing.show(suite, target, contests(folder))
    else:
        timing.show(suite, SUITES[suite][0], _contests(suite, folder))


def _contests(suite: str, folder: Path | None) -> Iterator[tuple[str, timing.Contest]]:
    _, job, names = SUITES[suite]
    for name in names:
        if (split := data.load(name, folder)) is not None:
            is_tuned = job in (jobs.tune, jobs.command_line, jobs.start_up)
            yield from (
                (name, found) for found in job(split, *(() if is_tuned else SETTINGS[name]))
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument("--data", type=Path, help="a folder of public data sets")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(NAMES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    warnings.simplefilter("ignore", FutureWarning)
    X, y, *_ = data.load("synthetic 2000×20×2", None)
    for model in MarginClassifier(), LikelihoodClassifier():
        model.fit(X, y)  # Or compiling could pass for a slow first run, which is not repeated.
    for suite in options.suites or NAMES:
        run(suite, options.data)


if __name__ == "__main__":
    main()
