"""Learn how far apart rows are: a scale and a monotone warp for each feature.

Start with learning.py.
"""
