"""`partial_fit`: learning from a stream of unknown length.

An `OnlineLearner` takes steps and knows nothing of drift. It offers a few models, such
as its last iterate and its averages. A `Race` weighs all of them by their errors on
rows that they have not yet learned, and a `Stream` predicts with the mixture.

May import primal/, refine/ and sgd/. Start with stream.py.
"""
