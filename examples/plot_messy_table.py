"""
A messy table with groups
=========================

How well will a model do on patients that it has not seen? This file has eight visits
for each patient, numbers with a "?" or a currency sign, and levels typed in several
ways. :class:`~nbsgd.AutoSVC` takes it as ``read_csv`` leaves it. Without ``groups``, it
learns to recognise patients, and its held-out score promises too much.
"""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from nbsgd import AutoSVC

rng, n_patients = np.random.default_rng(0), 400
patient = np.arange(n_patients).repeat(8)
age, weight, income, frailty = rng.normal(size=(4, n_patients))[:, patient]
smokes = (rng.random(n_patients) < 0.3)[patient]
pressure = rng.normal(size=len(patient))
days = pd.to_timedelta(rng.integers(700, size=len(patient)), "D")
text = pd.DataFrame(
    {
        "visit": (pd.Timestamp("2023-01-01") + days).strftime("%d/%m/%Y"),
        "age": (55 + 12 * age).round(),
        "weight": [f"{80 + 12 * each:.1f}".replace(".", ",") for each in weight],
        "income": [f"${40_000 * np.exp(each / 2):,.0f}" for each in income],
        "pressure": [
            "?" if rng.random() < 0.03 else f"{130 + 15 * each:.0f}"
            for each in pressure
        ],
        "smoker": [
            rng.choice(["yes", "Yes", "YES "] if each else ["no", "No", " no"])
            for each in smokes
        ],
    }
).to_csv(index=False)
visits = pd.read_csv(io.StringIO(text))
is_ill = age + 0.7 * weight + smokes + 0.4 * pressure + 1.2 * frailty > 0.5

# %%
# Half of the patients are kept for the test.

known = patient < n_patients // 2
scores = {}
for name, groups in [("Without groups", None), ("With groups", patient[known])]:
    model = AutoSVC(scoring="roc_auc", random_state=0)
    model.fit(visits[known], is_ill[known], groups=groups)
    risk = model.decision_function(visits[~known])
    scores[name] = {
        "promised by best_score_": model.best_score_,
        "reached on new patients": roc_auc_score(is_ill[~known], risk),
    }
pd.DataFrame(scores).T.plot.bar(rot=0, ylim=(0.5, 1), ylabel="Area under the ROC curve")
plt.show()

# %%
# ``columns_`` says how each column was read.

print(pd.DataFrame(model.columns_))
