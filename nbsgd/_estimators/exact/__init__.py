"""The exact estimators: C, nu and one-class SVMs, their paths and cross-validation.

Start with base.py.
"""
