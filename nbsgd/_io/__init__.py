"""Model files and pickles, and LIBSVM text.

May import _core, _common and _kernel. Start with persistence.py; format.py holds
the names that stored models depend on.
"""
