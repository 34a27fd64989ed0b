"""Plots of a fit's progress, of screening, of a search, and of the columns that count.

Each function draws on `ax` or on a new figure, in the colours of the Matplotlib style
in force, and returns the Axes. None changes Matplotlib's settings.
"""

from nbsgd.plotting._convergence import plot_convergence
from nbsgd.plotting._importance import plot_importance
from nbsgd.plotting._path import plot_path
from nbsgd.plotting._screening import plot_screening

__all__ = ["plot_convergence", "plot_importance", "plot_path", "plot_screening"]
