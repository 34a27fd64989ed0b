"""The budgeted estimators. Start with base.py."""
