"""Classification by angles.

The survey's figure 1: each class is a vertex of a simplex, and a point goes to the vertex at the
smallest angle. On the right, a fitted f carries the rows of three classes into that plane.
"""

import matplotlib.pyplot as plt

from polymargin import MarginClassifier, datasets, plot

X, y = datasets.make_circle(200)
model = MarginClassifier("dwd", "angle", kernel="linear").fit(X, y + 1)

figure, axes = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
plot.SimplexDisplay.from_classes([1, 2, 3], point=[0.9, 0.2], ax=axes[0])
plot.SimplexDisplay.from_estimator(model, X, y + 1, ax=axes[1])
plt.show()
