"""Losses compared.

On the left is Wahba's figure 2: the hinge is the closest convex bound on the error count that has
a slope of −1 at zero. In the middle are the survey's other convex losses, and on the right some
that level off, so that a wrong label can cost only so much.
"""

import matplotlib.pyplot as plt

from polymargin import losses, plot

panels = [
    {"SVM": "hinge", "likelihood": "logistic"},
    ["exponential", "least_squares", "squared_hinge", "lum", "dwd"],
    {"truncated hinge": losses.Truncated("hinge", floor=-1), "bounded": losses.Bounded(rho=0.5)},
]
figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
for chosen, ax in zip(panels, axes, strict=True):
    plot.LossDisplay.from_losses(chosen, ax=ax)
    ax.legend(loc="upper right", fontsize="small")
plt.show()
