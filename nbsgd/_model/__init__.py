"""Fitted models: an immutable tree of nodes, each with `scores` and declared fields.

The leaves are Expansion, OneVsOne and Constant. Calibrated, Routed, Transformed and
Fitted hold other nodes. Start with base.py.
"""
