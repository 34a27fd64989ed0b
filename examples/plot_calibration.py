"""
Probabilities and their calibration
===================================

Can I trust ``predict_proba``? With ``probability=True``, a sigmoid is fitted to the
scores of held-out rows. Of the rows that get 0.8, about 80% should then be positive.
"""

import matplotlib.pyplot as plt
from scipy.special import expit
from sklearn.calibration import CalibrationDisplay
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from nbsgd.svm import SVC

X, y = make_classification(25_000, n_informative=6, class_sep=0.7, random_state=0)
X, X_test, y, y_test = train_test_split(X, y, train_size=5000, random_state=0)
model = SVC(probability=True).fit(X, y)
probabilities = model.predict_proba(X_test)

# %%
# ``predict`` is the SVM's own. As in scikit-learn, it is not the most probable class on
# some rows near the boundary. This is their share:

print((probabilities.argmax(axis=1) != model.predict(X_test)).mean())

# %%
# Squashing the scores without fitting the sigmoid ranks the rows in the same order, but
# its numbers are not frequencies.

curves = {
    "predict_proba": probabilities[:, 1],
    "uncalibrated scores": expit(model.decision_function(X_test)),
}
fig, ax = plt.subplots(figsize=(6, 5), layout="constrained")
for name, chance in curves.items():
    label = f"{name}, log loss {log_loss(y_test, chance):.3f}"
    CalibrationDisplay.from_predictions(
        y_test, chance, n_bins=15, strategy="quantile", name=label, ax=ax
    )
ax.set(xlabel="Predicted probability", ylabel="Share of those rows that are positive")
ax.legend(loc="upper left")
plt.show()
