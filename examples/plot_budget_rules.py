"""
No budget, a hard one, and the nonparametric rule
=================================================

What does a budget cost in convergence? This is the algorithm of Le et al. step for
step. Their nonparametric rule removes a vector with probability ``min(1, beta / t)``,
so the budget holds until step ``beta`` and then gives way.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from nbsgd import NBSGDClassifier
from nbsgd.plotting import plot_convergence

X, y = make_moons(20_000, noise=0.3, random_state=0)
paper = {
    "alpha": 1e-3,
    "gamma": 2,
    "maintenance": "remove",
    "update": "explicit",
    "average": 0,
    "refine": False,
    "fit_intercept": False,
    "max_iter": 1,
    "random_state": 0,
}
models = {
    "no budget": NBSGDClassifier(budget=None, **paper),
    "hard budget of 200": NBSGDClassifier(budget=200, **paper),
    "200, beta = 2,000": NBSGDClassifier(budget=200, beta=2000, **paper),
}
for model in models.values():
    model.fit(X, y)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
plot_convergence(models, y="running_objective", ax=left)
plot_convergence(models, y="n_support", ax=right)

# %%
# The theorems show the same order: under a hard budget the bound stalls, and with a
# fixed ``beta`` it goes on falling. It lies far above the true objective, so it is no
# stopping rule.

plot_convergence(models, y="running_objective", bound=True)
plt.show()
