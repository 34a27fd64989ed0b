"""Fits on data that Dask holds in partitions.

May import the private layers up to _estimators. Start with partitions.py.
"""
