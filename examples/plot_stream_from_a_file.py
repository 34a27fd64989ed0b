"""
A stream from a file, saved and resumed
=======================================

How do I learn from a file that does not fit in memory, and survive a restart? Read it
in chunks, and save the model now and then. A loaded model goes on exactly as if it had
never stopped.
"""

import tempfile
from itertools import islice
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import dump_svmlight_file, make_classification

import nbsgd

X, y = make_classification(
    45_000, 8, n_informative=8, n_redundant=0, n_clusters_per_class=12, random_state=0
)
X_test, y_test = X[40_000:], y[40_000:]
scratch = tempfile.TemporaryDirectory()
rows_file, model_file = Path(scratch.name, "rows.txt"), Path(scratch.name, "model.npz")
dump_svmlight_file(X[:40_000], y[:40_000], str(rows_file), zero_based=False)


def learn(model, start, stop):
    """Feed some chunks of the file, and return the test accuracy after each."""
    chunks = nbsgd.iter_svmlight(rows_file, n_features=8, chunk_size=1000)
    return [
        100 * model.partial_fit(X, y, classes=[0, 1]).score(X_test, y_test)
        for X, y in islice(chunks, start, stop)
    ]


# %%
# Learn from the first 15 chunks and save. Then let both the model and its loaded copy
# finish the file.

model = nbsgd.NBSGDClassifier(gamma=0.1, budget=300, random_state=0)
before = learn(model, 0, 15)
model.save(model_file)

resumed = nbsgd.load(model_file)
after = learn(resumed, 15, None)
learn(model, 15, None)
print("The same model:", np.array_equal(model.dual_coef_, resumed.dual_coef_))
print(f"{rows_file.stat().st_size:,} bytes of rows")
print(f"{model_file.stat().st_size:,} bytes of model")
scratch.cleanup()

figure, ax = plt.subplots(layout="constrained")
ax.plot(range(1, 16), before, "o-", label="before saving")
ax.plot(range(16, 41), after, "s-", label="after loading")
ax.set(xlabel="Rows seen (thousands)", ylabel="Test accuracy (%)")
ax.legend(loc="lower right")
plt.show()
