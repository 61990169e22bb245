"""Which terms the data give no evidence for."""

import numpy as np

from polymargin.anova.design import Design
from polymargin.anova.smoothing import Posterior
from polymargin.anova.terms import Term

# The log Bayes factor that keeps a term. Its variances are fitted to it, so noise often gets 1.
_EVIDENCE = 2.0


def idle_terms(design: Design, posterior: Posterior) -> list[Term]:
    """Those to drop, weakest first. A main effect stays for as long as an interaction needs it.

    A term's Bayes factor is its prior density at zero over its posterior density there. Fixing it
    at zero then updates the others', so that of two that say the same, one stays.
    """
    coef, inverse = posterior.coef / posterior.dispersion**0.5, posterior.inverse
    cells = np.arange(len(coef)).reshape(-1, design.n_features)
    own = {index: cells[:, span].ravel() for index, span in enumerate(design.spans) if index}
    dropped = []

    def evidence(index: int) -> float:
        term, at = design.terms[index], own[index]
        if sum(design.terms[other].contains(term) for other in own) > 1:
            return np.inf
        roots = np.sqrt(posterior.prior.precisions[at])
        block, size = inverse[np.ix_(at, at)] * np.outer(roots, roots), coef[at] * roots
        return float(size @ np.linalg.solve(block, size) + np.linalg.slogdet(block)[1]) / 2

    while own and evidence(weakest := min(own, key=evidence)) < _EVIDENCE:
        at = own.pop(weakest)
        gains = np.linalg.solve(inverse[np.ix_(at, at)], inverse[at]).T
        coef, inverse = coef - gains @ coef[at], inverse - gains @ inverse[at]
        dropped.append(design.terms[weakest])
    return dropped
