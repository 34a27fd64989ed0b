"""
A stream through a drift
========================

What happens when the rule behind the labels changes? A stream keeps its latest model
and two averages of its past ones, and predicts with whichever has lately erred least.
After the change that is the latest model, until the averages catch up.
"""

import matplotlib.pyplot as plt
import numpy as np

from nbsgd import NBSGDClassifier

N_ROWS, CHANGE, CHUNK = 16_000, 6000, 20

rng = np.random.default_rng(0)
X = rng.normal(size=(N_ROWS, 4))
rule = np.where(
    np.arange(N_ROWS) < CHANGE, X[:, 0] * X[:, 1], X[:, 2] - X[:, 3] ** 2 + 1
)
y = rule + 0.3 * rng.normal(size=N_ROWS) > 0
starts = np.arange(CHUNK, N_ROWS, CHUNK)


def test_then_train(model):
    """Return the error on each chunk before it is learned, and the weights after."""
    model.partial_fit(X[:CHUNK], y[:CHUNK], classes=[False, True])
    errors, weights = [], []
    for start in starts:
        rows = slice(start, start + CHUNK)
        errors.append(100 * np.mean(model.predict(X[rows]) != y[rows]))
        weights.append(
            list(model.partial_fit(X[rows], y[rows]).member_weights_.values())
        )
    return errors, weights


def running_mean(values, n_chunks=25):
    window = np.ones(n_chunks)
    sums = np.convolve(values, window)[: len(values)]
    return sums / np.minimum(np.arange(1, len(values) + 1), n_chunks)


# %%
# For comparison, a second stream takes the paper's steps and keeps to its long average.

model = NBSGDClassifier(random_state=0)
errors, weights = test_then_train(model)
fixed = NBSGDClassifier(update="explicit", average=0.5, random_state=0)

figure, (top, bottom) = plt.subplots(2, sharex=True, layout="constrained")
top.plot(
    starts,
    running_mean(test_then_train(fixed)[0]),
    "0.6",
    label="always the long average",
)
top.plot(starts, running_mean(errors), "k", label="the default: it adapts")
top.axvline(CHANGE, color="C3", linestyle=":", label="the rule changes")
top.set(ylabel="Error on the last\n500 rows (%)", ylim=0)
top.legend()
shares = [running_mean(each, 5) for each in np.transpose(weights)]
words = {"average": "long average", "last iterate": "latest model"}
names = [words.get(name, name) for name in model.member_weights_]
bottom.stackplot(starts, shares, labels=names)
bottom.axvline(CHANGE, color="C3", linestyle=":")
bottom.set(
    xlabel="Rows seen", ylabel="Share in the\ndefault's prediction", xlim=(0, N_ROWS)
)
figure.legend(*bottom.get_legend_handles_labels(), loc="outside lower center", ncols=3)
plt.show()
