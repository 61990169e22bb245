"""Which terms the data give no evidence for."""

from collections.abc import Callable

import numpy as np

from polymargin.anova.design import Design
from polymargin.anova.smoothing import Posterior, Prior
from polymargin.anova.terms import Term

# The log Bayes factor that keeps a term. Its variances are fitted to it, so noise gets above 0.
_EVIDENCE = 1.0
_VANISHED = 0.01  # Degrees of freedom.


def idle_terms(
    design: Design, posterior: Posterior, refit: Callable[[Posterior, Prior], Posterior]
) -> list[Term]:
    """Those to drop, weakest first. A main effect stays for as long as an interaction needs it."""
    cells = np.arange(len(posterior.coef)).reshape(-1, design.n_features)
    left = {index: cells[:, span].ravel() for index, span in enumerate(design.spans) if index}
    dropped, confirmed = [], set()

    def evidence(index: int) -> float:
        """The prior's density at zero over the posterior's."""
        term, at = design.terms[index], left[index]
        if index in confirmed or sum(design.terms[other].contains(term) for other in left) > 1:
            return np.inf
        roots = np.sqrt(posterior.prior.precisions[at])
        block = posterior.inverse[np.ix_(at, at)] * np.outer(roots, roots)
        size = posterior.coef[at] * roots / posterior.dispersion**0.5
        return float(size @ np.linalg.solve(block, size) + np.linalg.slogdet(block)[1]) / 2

    while left and evidence(weakest := min(left, key=evidence)) < _EVIDENCE:
        if posterior.edf[left[weakest]].sum() > _VANISHED:
            # Where classes nearly separate, that estimate is far too low, so a refit must agree.
            without = refit(posterior, posterior.prior.without(left[weakest]))
            if without.reml - posterior.reml >= _EVIDENCE:
                confirmed.add(weakest)
                continue
            posterior = without
        del left[weakest]
        dropped.append(design.terms[weakest])
    return dropped
