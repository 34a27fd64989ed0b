"""The self-tuning estimators. Start with base.py."""
