"""Fits on data that Dask holds in partitions.

May import every private layer but _auto. Start with partitions.py.
"""
