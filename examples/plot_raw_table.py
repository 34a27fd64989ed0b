"""
A raw table, beside boosted trees
=================================

Can a kernel model take my table as it is? These rents depend on skewed numbers, a
category and a flag; some values are missing, and two columns are noise.
:class:`~nbsgd.AutoSVR` gets the frame and no arguments, and so do the trees.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from nbsgd import AutoSVR
from nbsgd.plotting import plot_importance

rng, n_rows = np.random.default_rng(0), 4000
premium = {"old town": 1.4, "harbour": 1.2, "campus": 1.0, "suburb": 0.8}
flats = pd.DataFrame(
    {
        "area": rng.lognormal(4.1, 0.4, n_rows),
        "district": pd.Categorical(rng.choice(list(premium), n_rows)),
        "metres to station": rng.exponential(800, n_rows),
        "floor": rng.integers(8, size=n_rows),
        "lift": rng.random(n_rows) < 0.5,
        "year built": rng.integers(1900, 2025, n_rows).astype(float),
        "house number": rng.integers(1, 200, n_rows),
        "agent": pd.Categorical(rng.choice(list("ABCDE"), n_rows)),
    }
)
rent = (
    30
    * flats["area"] ** 0.8
    * flats["district"].map(premium).astype(float)
    * (1 + 0.5 * np.exp(-flats["metres to station"] / 600))
    * (1 + flats["floor"] * np.where(flats["lift"], 0.03, -0.04))
    * (1 + ((flats["year built"] - 1965) / 120) ** 2)
    * rng.lognormal(0, 0.08, n_rows)
)
flats.loc[rng.random(n_rows) < 0.1, "year built"] = np.nan
train, test = slice(3000), slice(3000, None)

svm = AutoSVR(random_state=0)
trees = HistGradientBoostingRegressor(
    max_iter=1000, early_stopping=True, random_state=0
)
figure, axes = plt.subplots(1, 3, figsize=(11, 3.8), layout="constrained")
for ax, name, model in zip(
    axes, ["Boosted trees", "AutoSVR"], [trees, svm], strict=False
):
    model.fit(flats[train], rent[train])
    ax.axline((0, 0), slope=1, color="C1", linewidth=1, label="exactly right")
    ax.scatter(rent[test], model.predict(flats[test]), s=6, linewidths=0)
    title = f"{name}: test R² {model.score(flats[test], rent[test]):.3f}"
    ax.set(title=title, xlabel="Rent", ylabel="Predicted rent")
axes[0].legend(loc="upper left")
axes[1].sharey(axes[0])
plot_importance(svm, ax=axes[2]).set(title="What AutoSVR relies on", ylabel="")
plt.show()
