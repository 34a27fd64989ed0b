"""From a user's table to a matrix of finite features.

Start with columns.py.
"""
