"""
Removal, projection and merging
===============================

What happens when the budget is full? One support vector has to go. Removal forgets it,
projection spreads its coefficient over the others, and merging fuses it with a
neighbour into a new point. Refinement is off here, to show the rules alone.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from sklearn.datasets import make_moons
from sklearn.inspection import DecisionBoundaryDisplay

from nbsgd import NBSGDClassifier

X, y = make_moons(5000, noise=0.2, random_state=0)
X_test, y_test = make_moons(5000, noise=0.2, random_state=1)
colours = ListedColormap(["C0", "C1"])
ink = plt.rcParams["text.color"]

figure, axes = plt.subplots(
    2, 2, figsize=(8, 6.5), sharex=True, sharey=True, layout="constrained"
)
rules = ["remove", "project_nearest", "project", "merge"]
for ax, rule in zip(axes.flat, rules, strict=True):
    model = NBSGDClassifier(
        gamma=2, budget=12, maintenance=rule, refine=False, max_iter=1, random_state=0
    ).fit(X, y)
    ax.scatter(*X[:600].T, c=y[:600], cmap=colours, s=8, alpha=0.5, linewidths=0)
    DecisionBoundaryDisplay.from_estimator(
        model, X, plot_method="contour", levels=[0], colors=ink, eps=0.1, ax=ax
    )
    for sign, marker, side in [(-1, "v", "upper"), (1, "^", "lower")]:
        vectors = model.support_vectors_[np.sign(model.dual_coef_[0]) == sign]
        style = {"marker": marker, "color": colours(max(sign, 0)), "edgecolor": ink}
        ax.scatter(*vectors.T, s=80, label=f"support vector, {side} moon", **style)
    ax.set_title(f'"{rule}": {model.score(X_test, y_test):.1%} correct')
    ax.set(xlabel="Feature 1", ylabel="Feature 2")
    ax.label_outer()
ax.plot([], [], color=ink, label="decision boundary")
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()
