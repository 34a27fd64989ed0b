"""`partial_fit`: learning from a stream of unknown length.

A stream is in one of three states: `WarmUp` for its first rows, `Stream` from then on,
and `NewtonStream` after a refined fit. Nothing depends on how the rows were cut into
chunks, or on when the model is asked for: whatever happens between steps happens at a
step count that is fixed in advance, or at a row for that row's own sake.

May import primal/, refine/ and sgd/. Start with online.py.
"""
