"""
Quick start: nbsgd beside SVC
=============================

What do I gain by changing the import? Here three models learn scikit-learn's
handwritten digits, with each training image also shifted by a pixel in every direction.
"""

from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import shift
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from nbsgd import NBSGDClassifier, ScreenedSVC
from nbsgd.plotting import plot_convergence

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
moves = [(0, down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]
images = [shift(X.reshape(-1, 8, 8), move, order=0) for move in moves]
X, y = np.concatenate(images).reshape(-1, 64), np.tile(y, len(moves))

# %%
# ``ScreenedSVC`` solves SVC's own problem. ``NBSGDClassifier`` keeps to a budget of
# support vectors, which it chooses itself if you give none.

models = {
    "SVC": SVC(C=10),
    "ScreenedSVC": ScreenedSVC(C=10),
    "NBSGDClassifier": NBSGDClassifier(C=10, budget=300, random_state=0),
}
results = []
for model in models.values():
    start = perf_counter()
    model.fit(X, y)
    fitted = perf_counter()
    accuracy = 100 * model.score(X_test, y_test)
    times = fitted - start, 1000 * (perf_counter() - fitted)
    results.append([accuracy, *times, len(model.support_vectors_)])

formats = {
    "Test accuracy (%)": "{:.1f}",
    "Time to fit (s)": "{:.2f}",
    "Time to predict (ms)": "{:.1f}",
    "Support vectors": "{:,.0f}",
}
figure, axes = plt.subplots(1, 4, figsize=(10, 2.6), sharey=True, layout="constrained")
for ax, title, values in zip(axes, formats, np.transpose(results), strict=True):
    bars = ax.barh(list(models), values, color=["C7", "C0", "C1"])
    ax.bar_label(bars, fmt=formats[title], padding=3)
    ax.set(title=title, xticks=[], xlim=(0, 1.35 * values.max()))
ax.invert_yaxis()
figure.suptitle(f"{len(X):,} training images and {len(X_test)} test images")

# %%
# Every fit keeps a ``history_``. The budgeted one makes a pass of stochastic gradient
# descent (SGD), and then improves its vectors and their coefficients.

ax = plot_convergence(models["NBSGDClassifier"], x="time")
ax.set_title("NBSGDClassifier on the digits, 300 vectors")
plt.show()
