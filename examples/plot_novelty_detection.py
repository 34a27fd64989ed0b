"""
Novelty detection
=================

How do I flag rows unlike any seen before? ``OneClassSVM`` learns the region that holds
all but a share ``nu`` of the training rows. It needs no examples of what is unusual.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons
from sklearn.inspection import DecisionBoundaryDisplay

from nbsgd.svm import OneClassSVM

X = make_moons(10_000, noise=0.08, random_state=0)[0]
usual = make_moons(2000, noise=0.08, random_state=1)[0]
outliers = np.random.default_rng(0).uniform([-1.5, -1], [2.5, 1.5], size=(200, 2))

# %%
# ``nu`` sets the rate of false alarms, and ``gamma`` how closely the border follows the
# rows. An outlier that falls among the usual rows cannot be told from them.

fig, axes = plt.subplots(1, 2, figsize=(10, 4.5), sharey=True, layout="constrained")
ink = plt.rcParams["text.color"]
for ax, gamma in zip(axes, [0.5, 10], strict=True):
    model = OneClassSVM(nu=0.02, gamma=gamma).fit(X)
    false_alarms, flagged = model.predict(usual) < 0, model.predict(outliers) < 0
    DecisionBoundaryDisplay.from_estimator(
        model, outliers, eps=0.1, plot_method="contour", levels=[0], colors=ink, ax=ax
    )
    ax.scatter(*usual.T, s=4, color=ink, alpha=0.3, linewidths=0, label="usual row")
    ax.scatter(*outliers[flagged].T, s=14, marker="x", label="outlier, flagged")
    ax.scatter(*outliers[~flagged].T, s=14, label="outlier, missed")
    ax.set_title(
        f"gamma={gamma}: {flagged.mean():.0%} of outliers flagged,\n"
        f"{false_alarms.mean():.1%} false alarms"
    )
    ax.set_xlabel("Feature 1")
axes[0].set_ylabel("Feature 2")
ax.plot([], [], color=ink, label="learned border")
fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
plt.show()
