"""
One model for each cell
=======================

A boundary with fine detail needs many support vectors, and one exact fit of all rows
grows slow. :class:`~nbsgd.LocalClassifier` cuts the space into cells and fits each on
its own. Here are 30,000 rows from two spiral arms, which wind tighter further out.
"""

import matplotlib.pyplot as plt
import numpy as np

from nbsgd import LocalClassifier, ScreenedSVC

rng = np.random.default_rng(0)
X = rng.normal(size=(40_000, 2))
radius, angle = np.hypot(*X.T), np.arctan2(*X.T)
y = np.sin(angle + 3 * radius**1.5) + 0.2 * rng.normal(size=len(X)) > 0
X_train, y_train, X_test, y_test = X[:30_000], y[:30_000], X[30_000:], y[30_000:]

# %%
# ``gamma="variance"`` gives each cell a kernel as wide as its own rows. Cells are small
# where rows are dense, and one whose rows are all of a class is a constant.

exact = ScreenedSVC(C=100, gamma="variance")
model = LocalClassifier(exact, cell_size=1500, random_state=0).fit(X_train, y_train)
accuracy = model.score(X_test, y_test)

# %%
# Each cell has also trained on the nearest rows beyond its border, so the pieces of the
# boundary all but meet.

ticks = np.linspace(-2.5, 2.5, 400)
grid = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
labels = model.predict(grid).reshape(400, 400).astype(float)
cells = model.apply(grid).reshape(400, 400)

fig, ax = plt.subplots(figsize=(6.4, 6.4), layout="constrained")
ink = plt.rcParams["text.color"]
ax.contourf(ticks, ticks, labels, [-1, 0.5, 2], colors=["C0", "C1"], alpha=0.3)
ax.contour(ticks, ticks, labels, [0.5], colors="C0", linewidths=1)
for cell in np.unique(cells):
    ax.contour(ticks, ticks, cells == cell, [0.5], colors=ink, linewidths=0.6)
for label, colour in [("predicted class 0", "C0"), ("predicted class 1", "C1")]:
    ax.fill([], [], color=colour, alpha=0.3, label=label)
ax.plot([], [], color=ink, linewidth=0.6, label="border of a cell")
fig.legend(loc="outside lower center", ncols=3)
ax.set(aspect="equal", xlabel="Feature 1", ylabel="Feature 2")
ax.set_title(f"{model.n_cells_} cells: {accuracy:.1%} of test rows correct")
plt.show()
