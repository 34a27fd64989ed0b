"""The self-tuning fit: from a raw table to a tuned kernel model.

Start with learner.py.
"""
