"""Print the manual's table of the survey's claims: `python docs/claims.py`."""

import numpy as np

from polymargin import check_consistency
from polymargin.losses import Bounded, Hinge, Truncated
from polymargin.multiclass import Absolute

CLOSE, ZERO = (0.45, 0.4, 0.15), (0.6, 0.4, 0)
# Each claim's loss and form, what holds, and cases for three classes: a label and the arguments.
CLAIMS = {
    "A1": (
        "a falling loss, angle",
        "if a minimiser exists, as for a convex loss with no probability 0",
        {"logistic": ("logistic", "angle")},
    ),
    "A2": (
        "least squares on the simplex",
        "always",
        {"as stated": ("least_squares", "reinforced")},
    ),
    "A3": (
        "DWD, angle",
        "if no probability is 0",
        {"no zeros": ("dwd", "angle"), "a zero": ("dwd", "angle", ZERO)},
    ),
    "A4": (
        "V_ρ, angle",
        "only for ρ < 1/(k − 1)",
        {"ρ = ¼": (Bounded(0.25), "angle"), "ρ = 1": (Bounded(1), "angle", CLOSE)},
    ),
    "B1": (
        "hinge, type I",
        "for γ ≤ ½",
        {
            "γ = ½": ("hinge", "reinforced"),
            "γ = 0.55": ("hinge", Absolute(0.55)),
            "γ = ¾": ("hinge", Absolute(0.75), CLOSE),
        },
    ),
    "B2": (
        "truncated hinge, type I",
        "only for γ ≤ a/(a + b), with a = min(k, 1 − s) and b = min(k, (k − 1)(1 − s))",
        {
            "γ = ⅓, s = 0": (Truncated(floor=0), Absolute(1 / 3)),
            "γ = ½, s = −2": (Truncated(floor=-2), "reinforced"),
            "γ = ½, s = 0": (Truncated(floor=0), "reinforced", CLOSE),
        },
    ),
    "B3": (
        "least squares, type I",
        "always, but γ = 1 needs no probability 0",
        {"γ = 1": ("least_squares", "angle"), "a zero": ("least_squares", "angle", ZERO)},
    ),
    "B4": (
        "falling losses, type I",
        "if a minimiser exists",
        {"logistic and DWD, γ = ¾": ("logistic", Absolute(0.75, "dwd"))},
    ),
    "B5": (
        "truncated falling losses, type I",
        "only for γ·l₁(s) ≤ (1 − γ)·l₂(v)",
        {
            "logistic, γ = ½, s = v = 0": (Truncated("logistic", 0), "reinforced"),
            "γ = ¾": (Truncated("logistic", 0), Absolute(0.75), CLOSE),
            "γ = ½, s = −3": (Truncated("logistic", -3), Absolute(0.5, Truncated("logistic", 0))),
        },
    ),
    "C1": (
        "type II",
        "if one class has a majority",
        {
            "hinge, a majority": ("hinge", "crammer_singer", (0.55, 0.4, 0.05)),
            "none": ("hinge", "crammer_singer", CLOSE),
        },
    ),
    "C2": (
        "type II, any probabilities",
        "for no convex loss; for V_ρ if ρ ≥ k − 1",
        {
            "logistic": ("logistic", "crammer_singer"),
            "ρ = 2": (Bounded(2), "crammer_singer"),
            "ρ = 1.5": (Bounded(1.5), "crammer_singer"),
        },
    ),
    "C3": (
        "truncated hinge, type II",
        "for s ≥ −1/(k − 1); with the target k − 1, for s ≥ −1",
        {
            "s = −½": (Truncated(floor=-0.5), "crammer_singer"),
            "s = −0.6": (Truncated(floor=-0.6), "crammer_singer"),
            "target 2, s = −1": (Truncated(Hinge(2), -1), "crammer_singer"),
        },
    ),
    "C4": (
        "a truncated convex loss, type II",
        "for l(s) ≤ l(0)·k/(k − 1)",
        {
            "exponential, at the bound": (Truncated("exponential", -np.log(1.5)), "crammer_singer"),
            "1.2 times it": (Truncated("exponential", -1.2 * np.log(1.5)), "crammer_singer"),
        },
    ),
}


def verdict(loss, form, probabilities=None):
    found = check_consistency(loss, form, 3, probabilities=probabilities)
    if found:
        return "passes"
    return "**fails**" + (f" at {probabilities}, risk {found.risk:.3f}" if probabilities else "")


def table():
    lines = ["| claim | loss | consistent | checked, for three classes |", "| --- " * 4 + "|"]
    for name, (loss, truth, cases) in CLAIMS.items():
        checks = "; ".join(f"{label}: {verdict(*case)}" for label, case in cases.items())
        lines.append(f"| {name} | {loss} | {truth} | {checks} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
