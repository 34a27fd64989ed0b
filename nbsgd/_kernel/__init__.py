"""A kernel's description, its gamma, its precision, and scores of an expansion.

May import _core, _common and _io. Start with spec.py.
"""
