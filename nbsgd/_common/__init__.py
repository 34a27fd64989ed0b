"""What all estimators share: checks of arguments and data, threads, progress.

May import _core. Start with validation.py.
"""
