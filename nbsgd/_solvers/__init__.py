"""The learners, each of which turns a Dataset into a fitted model.

dual/ solves SVMs exactly. primal/, refine/, linear/ and sgd/ are the parts of a
budgeted fit, which budgeted/ joins and online/ runs on a stream. cells/ fits any
learner locally. novelty/ is the budgeted one-class SVM, and semiparametric/ adds linear
and additive parts to a kernel. Each imports only those before it. Start with
learner.py.
"""
