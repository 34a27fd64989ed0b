"""The self-tuning estimators: from a raw table to a tuned kernel model.

Its folders build on each other in the order table, metric. May import every private
layer but _cluster and _onnx. Start with tuning.py.
"""
