"""Risks of death by cause.

Wahba's figure 4, on an invented cohort: each band's height is an outcome's probability at that age,
with the other columns at their medians. The dashed lines are the truth.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from polymargin import AnovaClassifier, datasets, plot

X, y, names, truth = datasets.make_mortality()
table = pd.DataFrame(X, columns=names)
model = AnovaClassifier("age + gly * pressure", reference="alive").fit(table, y)

at = {"gly": table.gly.median(), "pressure": table.pressure.median()}
ax = plot.StackedRiskDisplay.from_estimator(model, "age", at=at).ax_
profiles = pd.DataFrame({"age": np.linspace(table.age.min(), table.age.max()), **at})
ax.plot(profiles.age, truth(profiles).cumsum(axis=1)[:, :-1], "k--", linewidth=1)
plt.show()
