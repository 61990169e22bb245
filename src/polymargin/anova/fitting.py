"""From terms and rows to a fitted surface: smooth, select, add knots, and polish by a criterion."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from polymargin.anova import criteria, selection
from polymargin.anova.design import Design, Rows, in_blocks
from polymargin.anova.layout import Layout, Variables
from polymargin.anova.likelihood import Likelihood
from polymargin.anova.priors import Groups
from polymargin.anova.smoother import Smoother
from polymargin.anova.smoothing import Posterior
from polymargin.anova.surface import Surface
from polymargin.anova.terms import pieces_of
from polymargin.arrays import Array
from polymargin.blocks import Block, Blocks
from polymargin.risks import Risk
from polymargin.tables import listing

_SKETCH_ROWS = 8000
_MOST_KEPT_BYTES = 2**26  # Beyond this, fresh memory costs more than making rows' runs again.


@dataclass(frozen=True)
class Plan:
    """An estimator's parameters."""

    alpha: Any  # "auto", a number, or a mapping from pieces' names.
    criterion: str
    by_class: bool
    select: bool
    n_basis: int | str
    tol: float
    max_iter: int
    max_memory: int
    seed: int

    @property
    def kept_bytes(self) -> int:
        """For the rows' runs, between passes. The rest is for the model's matrices."""
        return min(self.max_memory // 4, _MOST_KEPT_BYTES)


class Cases(NamedTuple):
    """The training rows. Their y are responses, and their weights count copies once."""

    blocks: Blocks
    sample: Block  # All of them, or a pool in which each class has its share.
    n_rows: int
    total: float  # Of the weights.
    is_local: bool  # Whether blocks are visited in this process, where their runs can be kept.
    copies: float  # What standard errors multiply the weights by.
    risk: Risk


@dataclass(frozen=True)
class Evidence:
    """How the fit went. Losses are in the units of the responses as they were fitted."""

    alphas: dict[str, Array]  # By piece; one value, or one for each function.
    edf: Array  # By function and feature.
    precisions: Array  # The penalty's, by function and feature, at the cases' weights.
    held: list[str]  # The linear pieces that needed a weak prior.
    mean_loss: float
    objective: float
    noise: float | None  # Its variance, in regression.
    criterion: str
    scores: list[float]  # On the way; the least is the model's.
    n_passes: int
    converged: bool


def fit(
    terms: Sequence[Variables],
    distinct: Mapping[int, Array],
    cases: Cases,
    plan: Plan,
    report: Callable[[str], None],
) -> tuple[Surface, Evidence]:
    q, n_cases = cases.risk.code.shape[1], cases.total
    layout = Layout(terms, cases.sample.X, distinct, plan.n_basis, n_cases, q)
    unit = cases.risk.norm_ratio / n_cases  # A variance times its alpha.
    fixed = {name: unit / alpha for name, alpha in _given_alphas(terms, plan, q).items()}
    tuner = _Tuner(plan, fixed, report)
    design, posterior, scores = _settle(layout, tuner, cases, plan)
    groups, smoother = tuner.groups, tuner.smoother
    surface, noise = _conclude(design, groups, posterior, cases.copies)
    prior = posterior.prior
    is_held = (prior.own * ~prior.is_flat).reshape(q, -1).max(axis=0) > 0
    return surface, Evidence(
        groups.by_name(unit / prior.variances),
        posterior.edf.reshape(q, -1),
        prior.precisions.reshape(q, -1),
        [piece.name for piece, span in design.pieces if is_held[span].any()],
        posterior.risk / n_cases,
        posterior.objective / n_cases,
        noise,
        plan.criterion,
        scores,
        smoother.n_passes,
        smoother.has_converged,
    )


class _Tuner:
    """REML's choice for one design after another, each search starting where the last ended."""

    smoother: Smoother
    groups: Groups

    def __init__(
        self, plan: Plan, fixed: Mapping[str, Array], report: Callable[[str], None]
    ) -> None:
        self._plan, self._fixed, self._report = plan, fixed, report
        self._hints: dict[str, Array] = {}

    def tune(self, design: Design, cases: Cases, coef: Array | None) -> Posterior:
        plan, is_revisited = self._plan, cases.is_local and not cases.risk.is_quadratic
        rows = Rows(design, cases.blocks, cases.n_rows, is_revisited * plan.kept_bytes)
        likelihood = Likelihood(rows, cases.risk, cases.total)
        self.smoother = smoother = Smoother(likelihood, plan.tol, plan.max_iter, self._report)
        self.groups = groups = Groups(
            design, likelihood.q, by_class=plan.by_class, shrinks_lines=plan.select
        )
        first = smoother.expand(_constant(design, cases) if coef is None else coef)
        start = smoother.posterior(first, groups.prior(first.hessian, self._fixed, self._hints))
        held = partial(groups.held, column_variances=groups.information(first.hessian))
        posterior = smoother.tune(start, held)
        self._hints = groups.by_name(posterior.prior.variances)
        return posterior


def _settle(
    layout: Layout, tuner: _Tuner, cases: Cases, plan: Plan
) -> tuple[Design, Posterior, list[float]]:
    """Fit again until no term is dropped and none needs more knots. Also gives the scores."""
    q, sketch = cases.risk.code.shape[1], _sketch(cases)
    while True:
        design, coef = layout.design(plan.max_memory - plan.kept_bytes), None
        if sketch is not None:
            rough = tuner.tune(design, sketch, None)
            coef, gain = rough.coef, cases.total / sketch.total
            sharper = rough.quadratic._replace(hessian=gain * rough.quadratic.hessian)
            if layout.grow(design, Posterior(sharper, rough.prior, None).edf.reshape(q, -1)):
                continue
        posterior = tuner.tune(design, cases, coef)
        if plan.select and (idle := selection.idle_terms(design, posterior, tuner.smoother.refit)):
            layout.drop(idle)
            continue
        posterior, scores = _polish(tuner.smoother, posterior, plan)
        if not layout.grow(design, posterior.edf.reshape(q, -1)):
            return design, posterior, scores


def _sketch(cases: Cases) -> Cases | None:
    """A few of many rows, for cheap early passes. Least squares needs only one pass."""
    stride, sample = min(cases.n_rows // _SKETCH_ROWS, 16), cases.sample
    if stride < 4 or cases.risk.is_quadratic:
        return None
    if (count := cases.n_rows // stride) < len(sample.y) // 2:
        rows = np.sort(np.random.default_rng(0).integers(len(sample.y), size=count))
        sample = sample.take(rows[np.diff(rows, prepend=-1) > 0])
    if np.bincount(sample.y, minlength=cases.sample.y.max() + 1).min() < 100:
        return None
    sample = sample._replace(positions=range(len(sample.y)))
    total = float(sample.weights.sum())
    return Cases(in_blocks(sample), sample, len(sample.y), total, True, cases.copies, cases.risk)


def _conclude(
    design: Design, groups: Groups, posterior: Posterior, copies: float
) -> tuple[Surface, float | None]:
    """The surface and, in regression, the noise's variance, when each case has so many copies."""
    scale, noise, q = 1 / copies, None, len(posterior.coef) // design.n_features
    if posterior.n_cases is not None:
        left = max(copies * posterior.n_cases - posterior.edf.sum(), 1e-3)
        noise = float(copies * posterior.risk / left)
        scale *= 2 * noise
    variances = groups.by_name(scale * posterior.prior.variances)
    by_piece = [np.ones(q) * variances.get(piece.name, 0) for piece, _ in design.pieces]
    coef = posterior.coef.reshape(q, -1)
    return Surface(design, coef, scale * posterior.inverse, np.reshape(by_piece, (-1, q))), noise


def _constant(design: Design, cases: Cases) -> Array:
    """The coefficients of the best constant."""
    code, coef = cases.risk.code, np.zeros((cases.risk.code.shape[1], design.n_features))
    if not cases.risk.is_quadratic:
        logs = np.log(np.bincount(cases.sample.y, cases.sample.weights))
        coded = code if len(code) > 1 else np.array([[0.0], [1.0]])
        coef[:, 0] = np.linalg.solve(np.column_stack([coded, np.ones(len(coded))]), logs)[:-1]
    return coef.ravel()


def _polish(smoother: Smoother, start: Posterior, plan: Plan) -> tuple[Posterior, list[float]]:
    """REML's choice is the start from which the other criteria are searched."""
    if plan.criterion == "reml":
        return start, [start.reml]
    likelihood, criterion = smoother.likelihood, criteria.gcv
    if plan.criterion != "gcv":
        criterion = criteria.Gacv(likelihood, plan.seed if plan.criterion == "rangacv" else None)
    return criteria.search(criterion, start, smoother.refit, likelihood.n_cases)


def _given_alphas(terms: Sequence[Variables], plan: Plan, q: int) -> dict[str, Array]:
    pieces = [piece for term in terms for piece in pieces_of(term)]
    names, seen = [piece.name for piece in pieces if plan.select or not piece.is_linear], set()
    for piece in pieces:
        if (key := frozenset(piece.name.split(":"))) in seen and len(key) == len(piece.variables):
            raise ValueError(f"The formula has {piece.name} twice, for one term contains another.")
        seen.add(key)
    if not isinstance(plan.alpha, Mapping):
        smooth = [] if plan.alpha == "auto" else [p.name for p in pieces if not p.is_linear]
        return dict.fromkeys(smooth, plan.alpha)
    if unknown := [name for name in plan.alpha if name not in names]:
        raise ValueError(f"alpha has {listing(unknown)}, but the pieces are {listing(names, 40)}.")
    alphas = {name: np.asarray(value, float) for name, value in plan.alpha.items()}
    for name, value in alphas.items():
        if value.shape not in ((), (q if plan.by_class else 1,)):
            count = f", or {q} with one for each class but the reference" if plan.by_class else ""
            raise ValueError(f"alpha[{name!r}] must be one number{count}.")
    return alphas
