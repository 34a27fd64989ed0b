"""`partial_fit`: learning from a stream of unknown length.

May import primal/, refine/ and sgd/. Start with online.py.
"""
