"""
Regression with outliers
========================

Which loss should I choose? A tenth of these targets are far too high. Squared error
fits the mean, which they drag upwards. The other two losses give an outlier no more
pull than any other row.
"""

import matplotlib.pyplot as plt
import numpy as np

from nbsgd import NBSGDRegressor

rng = np.random.default_rng(0)
X = rng.uniform(-4, 4, (3000, 1))
y = np.sinc(X[:, 0]) + rng.normal(0, 0.1, len(X))
outliers = rng.random(len(X)) < 0.1
y[outliers] += rng.uniform(1, 3, outliers.sum())

grid = np.linspace(-4, 4, 400)
figure, (ax, below) = plt.subplots(
    2, figsize=(8, 6.4), sharex=True, height_ratios=[2, 1], layout="constrained"
)
ink = plt.rcParams["text.color"]
ax.scatter(X, y, s=5, color=ink, alpha=0.25, linewidths=0)
ax.plot(grid, np.sinc(grid), color=ink, linewidth=1, label="true curve")
below.axhline(0, color=ink, linewidth=1)
for loss, line in [
    ("squared_error", "-"),
    ("absolute_error", "--"),
    ("epsilon_insensitive", ":"),
]:
    model = NBSGDRegressor(loss, gamma=1, budget=20, random_state=0).fit(X, y)
    curve = model.predict(grid[:, None])
    error = np.abs(curve - np.sinc(grid)).mean()
    label = f"{loss}: off by {error:.3f} on average"
    ax.plot(grid, curve, line, linewidth=2.5, label=label)
    below.plot(grid, curve - np.sinc(grid), line, linewidth=2.5)
ax.set(ylabel="Target")
below.set(xlabel="Feature", ylabel="Prediction minus\ntrue curve")
figure.legend(loc="outside lower center", ncols=2)
plt.show()
