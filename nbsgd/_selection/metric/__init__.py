"""Learn how far apart rows are: a scale and a monotone warp for each feature.

May import _auto's task.py. Start with learning.py.
"""
