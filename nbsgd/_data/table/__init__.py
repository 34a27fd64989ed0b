"""From a user's table to a matrix of finite features.

Imports nothing else of _auto. Start with columns.py.
"""
