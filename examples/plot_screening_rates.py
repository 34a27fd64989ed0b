"""
How many rows does each rule fix?
=================================

A safe rule proves that a row's coefficient is 0 or C, and so *fixes* it: the solver can
leave that row out. Which rule fixes the most depends on how close together the values
of C are.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from nbsgd import svm_path
from nbsgd.plotting import plot_screening

X, y = load_breast_cancer(return_X_y=True)
X = scale(X) / np.sqrt(X.shape[1])
rules = ["ball", "intersection", "dome", "gap"]

# %%
# The ball, the intersection and the dome look ahead from the solutions at other values
# of C, so they need a fine grid, and have nothing to go on at the first value. The dome
# covers five values with one region, which on these 30 columns is too wide to fix much.
#
# The gap rule uses the solve that is under way. It works on any grid, but proves most
# only near the end, when little work is left. It is tested at pauses in the solve, and
# not after the last step. So its curve dips where the solver reached the answer in one
# leap from far away.

fig, axes = plt.subplots(1, 2, figsize=(10, 4.4), sharey=True, layout="constrained")
ceiling = {"color": plt.rcParams["text.color"], "alpha": 0.25, "linewidth": 6}
options = {"kernel": "linear", "shrinking": False, "tol": 1e-5}
for ax, grid, n_Cs in zip(axes, ["Fine", "Coarse"], [101, 16], strict=True):
    for rule in rules:
        path = svm_path(X, y, n_Cs, screening=rule, **options)
        is_fixed = path.screened_at_zero | path.screened_at_bound
        ax.semilogx(path.Cs, 100 * is_fixed.mean(axis=1), label=f'"{rule}"')
    shares = abs(path.dual_coefs.toarray()) / path.Cs[:, None]
    most = 100 * ((shares == 0) | np.isclose(shares, 1)).mean(axis=1)
    ax.plot(path.Cs, most, label="the most that a rule could fix", zorder=1, **ceiling)
    ax.set(title=f"{grid} grid: {n_Cs} values of C", xlabel="C")
axes[0].set_ylabel("Rows fixed (%)")
fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5)
plt.show()

# %%
# ``plot_screening`` tells the two kinds of row apart. As C grows, fewer rows lie inside
# the margin, with the coefficient C, and more lie beyond it, with 0.
#
# These are rates, not speed-ups. By default the solver skips most of these rows anyway,
# on a guess that it checks at the end; see :doc:`/paths`.

path = svm_path(X, y, 101, screening="ball", **options)
plot_screening(path).set_title('"ball", the default rule, on the fine grid')
plt.show()
