"""
How many rows does each rule fix?
=================================

The safe rules differ in what they know. The dome, the ball and the intersection use
solutions at other values of C, so they need a fine grid. The gap ball uses the solve
that is under way, so it works on any grid, but only late in each solve.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from nbsgd import svm_path
from nbsgd.plotting import plot_screening

X, y = load_breast_cancer(return_X_y=True)
X = scale(X) / np.sqrt(X.shape[1])
rules = ["dome", "ball", "intersection", "gap"]

# %%
# The faint bands are the shares that really lie at 0 and at C: no safe rule can pass
# them. The dome covers five values of C with one region, which on these 30 columns is
# too wide to fix much.

fig, axes = plt.subplots(
    2, 2, figsize=(10, 7.5), sharex=True, sharey=True, layout="constrained"
)
for row, kernel in zip(axes, ["linear", "rbf"], strict=True):
    for ax, n_Cs in zip(row, [101, 16], strict=True):
        options = {"kernel": kernel, "gamma": 1, "shrinking": False, "tol": 1e-5}
        paths = {
            rule: svm_path(X, y, n_Cs, screening=rule, **options) for rule in rules
        }
        plot_screening(paths, ax=ax).get_legend().remove()
        ax.set_title(f"{kernel} kernel, {n_Cs} values of C")
        ax.label_outer()
fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=7)
plt.show()

# %%
# These are rates, not speed-ups. Shrinking skips most of these rows anyway; see
# :doc:`/paths`. By default ``svm_path`` screens by the ball.

path = svm_path(X, y, 101, kernel="linear")
plot_screening(path).set_title("The default rule")
plt.show()
