"""The SVM estimates the sign of the log-odds.

Wahba's figure 3, after Lin: one sample, fitted at log₂(nλ) = −1, …, −25. As the penalty lightens,
the fit nears the dashed sign of p − ½, and not p itself. Then it starts to follow the noise.
"""

import matplotlib.pyplot as plt
import numpy as np

from polymargin import MarginClassifier, datasets

X, y, _, truth = datasets.make_tent()
sign = np.sign(truth(X)[:, 1] - 0.5)

fits = {}
figure, axes = plt.subplots(5, 5, figsize=(9, 7), sharex=True, sharey=True, layout="constrained")
for power, ax in zip(range(-1, -26, -1), axes.flat, strict=True):
    # Wahba's penalty is λ‖h‖², and ours is alpha·½‖h‖².
    model = MarginClassifier(kernel="cubic_spline", alpha=2 * 2.0**power / len(y)).fit(X, y)
    fits[power] = model.decision_function(X)
    ax.plot(X, sign, "--", color="grey", linewidth=1)
    ax.plot(X, fits[power])
    ax.set_title(f"log₂(nλ) = −{-power}", fontsize="medium")
ax.set(xticks=[0, 0.5, 1], yticks=[-1, 0, 1], ylim=(-2.5, 2.5))
figure.supxlabel("t")
figure.supylabel("f(t)")
plt.show()
