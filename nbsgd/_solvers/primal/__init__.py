"""What the budgeted learners solve: settings, objective, rows and fitted state.

May import _core, _common, _kernel and _io. Start with problem.py.
"""
