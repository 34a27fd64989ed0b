"""
How sure is a prediction?
=========================

These deliveries take longer in the evening rush, and also vary more then.
:meth:`~nbsgd.AutoSVR.predict_interval` gives a range that holds nine in ten of them,
and that is wide only where it has to be.
"""

import matplotlib.pyplot as plt
import numpy as np

from nbsgd import AutoSVR

rng = np.random.default_rng(0)
hour = rng.uniform(8, 23, (4000, 1))
rush = np.exp(-(((hour[:, 0] - 18) / 2) ** 2))
minutes = 20 + 3 * np.sin(hour[:, 0]) + rng.gamma(4, 0.7 + 4 * rush)
train, test = slice(2000), slice(2000, None)

model = AutoSVR(random_state=0).fit(hour[train], minutes[train])
lower, upper = model.predict_interval(hour[test], coverage=0.9).T
covered = np.mean((lower <= minutes[test]) & (minutes[test] <= upper))

grid = np.linspace(8, 23, 300)[:, None]
figure, ax = plt.subplots(figsize=(8, 4.2), layout="constrained")
ax.scatter(hour[test], minutes[test], 5, "0.5", linewidths=0, label="new deliveries")
for coverage, alpha in (0.9, 0.2), (0.5, 0.35):
    band = model.predict_interval(grid, coverage).T
    label = f"{coverage:.0%} interval"
    ax.fill_between(grid[:, 0], *band, color="C0", alpha=alpha, lw=0, label=label)
ax.plot(grid, model.predict(grid), color="C1", label="predicted mean")
title = f"The 90% intervals hold {covered:.0%} of the new deliveries"
ax.set(title=title, xlabel="Hour of the order", ylabel="Minutes to deliver")
ax.legend(loc="upper left")
plt.show()
