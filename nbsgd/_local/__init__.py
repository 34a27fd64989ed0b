"""Local models: the space cut into cells, and one estimator fitted in each.

May import every private layer but _cluster, _auto and _onnx. Start with tree.py.
"""
