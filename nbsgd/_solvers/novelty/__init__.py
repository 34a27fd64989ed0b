"""The one-class SVM under a budget, for a batch or a stream. Start with learner.py."""
