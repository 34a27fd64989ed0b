"""What the budgeted learners solve: settings, objective, rows and fitted state.

May import the layers below _solvers. Start with problem.py.
"""
