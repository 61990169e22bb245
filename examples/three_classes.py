"""One machine for three classes.

Wahba's figures 5 and 6. The multicategory SVM aims at 1 for the likeliest class, and at −½ for the
others. Class 2 barely reaches a majority, so a machine for it against the rest is a flat −1.
GACV chooses too large a λ, as it does in the paper; on this sample, by enough to lose class 2.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.multiclass import OneVsRestClassifier

from polymargin import MarginClassifier, datasets, kernels

X, y, _, truth = datasets.make_three_classes()
t = np.linspace(0.001, 0.999, 500)[:, None]
chances = truth(t)

space = {"kernel": kernels.Gaussian(gamma=8), "standardize": False}
joint = MarginClassifier(multiclass="lee_lin_wahba", alpha=2**-8, **space).fit(X, y)
tuned = MarginClassifier(multiclass="lee_lin_wahba", tuning="gacv", **space).fit(X, y)
separate = OneVsRestClassifier(MarginClassifier(alpha=2**-8, **space)).fit(X, y)

# Wahba's functions are our margins over k − 1.
curves = {
    "true probabilities": chances,
    "the target": np.where(chances == chances.max(axis=1, keepdims=True), 1, -0.5),
    "joint, at a good λ": joint.margins(t) / 2,
    "joint, λ by GACV": tuned.margins(t) / 2,
    "each against the rest": separate.decision_function(t),
}
figure, axes = plt.subplots(2, 3, figsize=(10, 6), sharex=True, layout="constrained")
errors = {}
for (title, values), ax in zip(curves.items(), axes.flat, strict=False):
    errors[title] = 1 - chances[np.arange(len(t)), values.argmax(axis=1)].mean()
    ax.plot(t, values)
    ax.set(title=f"{title}\nerror {errors[title]:.3f}", xlabel="t")
axes[1, 2].scatter(X, y, c=[f"C{label - 1}" for label in y], marker="|")
axes[1, 2].set(title="the sample", xlabel="t", ylabel="class", yticks=[1, 2, 3])
axes[0, 0].legend(["class 1", "class 2", "class 3"])
plt.show()
