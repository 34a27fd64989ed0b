"""
Which rows does screening fix?
==============================

Once an SVM is solved at one C, most rows can be *proved* to have a coefficient of 0, or
of C, at a nearby C. This is the toy problem of Ogawa et al. (2013): two Gaussian
classes of 300 rows, a linear kernel, no intercept, and C from 1 to 10.
"""

import matplotlib.pyplot as plt
import numpy as np

from nbsgd import svm_path

rng = np.random.default_rng(0)
y = np.repeat([-1, 1], 300)
X = 1.5 * y[:, None] + 0.75 * rng.normal(size=(600, 2))

# %%
# With ``screening="dome"`` the two ends of the range are solved on all rows. One test
# then covers every C between them. ``"gap"`` instead tests rows during each solve.

options = {"kernel": "linear", "fit_intercept": False, "tol": 1e-6}
titles = {
    "dome": '"dome", for all C from 1 to 10',
    "gap": '"gap", while solving C = 3',
}
paths = {rule: svm_path(X, y, [1, 3, 10], screening=rule, **options) for rule in titles}

# %%
# Rows far outside the margin are fixed at 0, and rows deep inside it at C. The solver
# works on the rest alone. The count depends on the sample; the paper's had 530.

fig, axes = plt.subplots(1, 2, figsize=(9, 6), sharey=True, layout="constrained")
ink = plt.rcParams["text.color"]
ticks = np.linspace(-4.6, 4.6, 50)
grid = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
for ax, (rule, path) in zip(axes, paths.items(), strict=True):
    at_zero, at_bound = path.screened_at_zero[1], path.screened_at_bound[1]
    left = ~(at_zero | at_bound)
    ax.scatter(
        *X[at_zero].T,
        s=9,
        color=ink,
        alpha=0.25,
        lw=0,
        label="proved to have coefficient 0",
    )
    ax.scatter(*X[left].T, s=22, color="C0", label="left to the solver")
    ax.scatter(
        *X[at_bound].T,
        s=40,
        color="C1",
        marker="x",
        label="proved to have coefficient C",
    )
    scores = path.decision_function(grid)[1].reshape(50, 50)
    styles = ["dashed", "solid", "dashed"]
    ax.contour(
        ticks, ticks, scores, [-1, 0, 1], colors=ink, linestyles=styles, linewidths=0.8
    )
    ax.set(aspect="equal", xlabel="Feature 1")
    ax.set_title(f"{titles[rule]}:\n{len(y) - left.sum()} of {len(y)} rows fixed")
axes[0].set_ylabel("Feature 2")
axes[0].plot([], [], color=ink, linewidth=0.8, label="decision boundary at C = 3")
axes[0].plot([], [], "--", color=ink, linewidth=0.8, label="edge of the margin")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()
