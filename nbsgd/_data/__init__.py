"""Checked training data, its schema and folds, and the reading of tables.

Start with dataset.py.
"""
