"""Code of a user's that frozen pickles refer to by name, so no name here may change."""

import numpy as np

import nbsgd


class Subclass(nbsgd.ScreenedSVR):
    pass


def shared_letters(words, others):
    """A kernel on strings: the number of letters that two have in common."""
    return np.array([[len(set(a) & set(b)) for b in others] for a in words], float)
