"""
How many vectors do I need?
===========================

That depends on the boundary more than on the number of rows. ``budget="auto"``, the
default, grows the model while that pays. Here it meets a simple boundary and an
intricate one, each with 20,000 rows.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split

from nbsgd import NBSGDClassifier, ScreenedSVC

squares = np.random.default_rng(0).uniform(0, 12, (40_000, 2))
problems = {
    "Two noisy moons": (make_moons(40_000, noise=0.3, random_state=0), 2),
    "A 12 x 12 chessboard": ((squares, squares.astype(int).sum(axis=1) % 2), 3),
}
budgets = [8, 16, 32, 64, 128, 256, 512]

figure, axes = plt.subplots(1, 2, sharey=True, figsize=(9, 3.8), layout="constrained")
for ax, (title, (data, gamma)) in zip(axes, problems.items(), strict=True):
    X, X_test, y, y_test = train_test_split(*data, test_size=0.5, random_state=0)
    settings = {"C": 10, "gamma": gamma, "random_state": 0}
    groups = [
        ("fixed budget", [NBSGDClassifier(budget=b, **settings) for b in budgets]),
        ('budget="auto"', [NBSGDClassifier(**settings)]),
        ("exact SVM", [ScreenedSVC(**settings)]),
    ]
    styles = [("o-", 5), ("*", 15), ("s", 7)]
    for (label, models), (shape, size) in zip(groups, styles, strict=True):
        scores = [100 * model.fit(X, y).score(X_test, y_test) for model in models]
        sizes = [len(model.support_vectors_) for model in models]
        ax.plot(sizes, scores, shape, markersize=size, label=label)
    ax.set(title=title, xscale="log", xlabel="Support vectors")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.legend(loc="lower right")
axes[0].set_ylabel("Test accuracy (%)")
plt.show()
