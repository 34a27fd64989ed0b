"""The local estimators. Start with base.py."""
