"""
No budget, a hard one, and the nonparametric rule
=================================================

What does a budget cost? This is the algorithm of Le et al. step for step. A hard budget
removes a support vector whenever there are too many. Their nonparametric rule does so
only with probability ``min(1, beta / t)`` at step ``t``, so its budget holds until step
``beta`` and then gives way.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from nbsgd import NBSGDClassifier, theory
from nbsgd.plotting import plot_convergence

X, y = make_moons(20_000, noise=0.3, random_state=0)
paper = {
    "alpha": 1e-3,
    "gamma": 2,
    "maintenance": "remove",
    "update": "explicit",
    "average": 0,
    "refine": False,
    "fit_intercept": False,
    "max_iter": 1,
    "random_state": 0,
}
models = {
    "no budget": NBSGDClassifier(budget=None, **paper),
    "hard budget of 200": NBSGDClassifier(budget=200, **paper),
    "budget of 200 until step 2,000": NBSGDClassifier(budget=200, beta=2000, **paper),
}
for model in models.values():
    model.fit(X, y)

# %%
# The hard budget keeps the model small, and its objective, which training tries to
# lower, ends higher. The nonparametric rule learns as well as no budget does, but its
# model is soon nearly as large.

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.2), layout="constrained")
for ax, y_axis in [(left, "running_objective"), (right, "n_support")]:
    plot_convergence(models, y=y_axis, ax=ax).get_legend().remove()
    ax.lines[0].set(linewidth=6, alpha=0.4)  # so that it shows behind an equal curve
left.set(title="Fit (lower is better)", yscale="linear", ylim=(0.15, 0.45))
right.set(title="Size")
figure.legend(*right.get_legend_handles_labels(), loc="outside lower center", ncols=4)

# %%
# The paper's theorems give the same order. They bound how far the objective of the
# averaged model is expected to lie above its minimum. Under a hard budget that bound
# stalls, and with a fixed ``beta`` it goes on falling. At 20,000 steps it is far larger
# than the objective itself, so it cannot tell you when to stop.

steps = np.geomspace(100, 1e8, 100).round()
figure, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
for label, beta in zip(models, [0, None, 2000], strict=True):
    bound = theory.average_bound(steps, loss="hinge", lam=paper["alpha"], beta=beta)
    ax.loglog(steps, bound, "--" if beta else "-", label=label)
ax.set(title="What the theorems promise", xlabel="Steps")
ax.set_ylabel("Bound on objective minus its minimum")
ax.legend()
plt.show()
