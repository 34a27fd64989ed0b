"""Fitted models as ONNX graphs, and their converters for skl2onnx.

May import every layer of estimators. Start with models.py.
"""
