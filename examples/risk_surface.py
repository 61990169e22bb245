"""A risk surface.

Wahba's figure 1, on an invented cohort: the data, and the estimated risk over duration and body
mass with `gly` at its median. The surface is blank where there are no patients to support it.
"""

import matplotlib.pyplot as plt
import pandas as pd

from polymargin import AnovaClassifier, datasets, plot

X, y, names, truth = datasets.make_progression()
table = pd.DataFrame(X, columns=names)
model = AnovaClassifier("duration * bmi + linear(gly)").fit(table, y)

figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharex=True, sharey=True, layout="constrained")
for outcome, (label, marker) in enumerate([("stable", "."), ("progressed", "+")]):
    axes[0].plot("duration", "bmi", marker, data=table[y == outcome], label=label)
axes[0].set(xlabel="duration", ylabel="bmi")
axes[0].legend()
at = {"gly": table.gly.median()}
plot.RiskSurfaceDisplay.from_estimator(model, "duration", "bmi", at=at, ax=axes[1])
plt.show()
