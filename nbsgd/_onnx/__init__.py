"""Fitted models as ONNX graphs, and their place among skl2onnx's converters.

May import every layer of estimators. Start with models.py.
"""
