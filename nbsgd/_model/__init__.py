"""Fitted models: an immutable tree of nodes, each with `scores` and declared fields.

The leaves are Expansion, OneVsOne, Semiparametric and Constant. Ensemble and Routed
hold several nodes, and each Wrapper holds one. Start with base.py.
"""
