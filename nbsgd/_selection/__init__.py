"""Choosing among models by their out-of-fold predictions.

out_of_fold.py fits a learner on folds. calibration.py, the search over C and gamma in
grid.py, and the self-tuning fit in tuning/ all go through it. Start there.
"""
