"""What the benchmarks share: the cases, the estimators, measuring and reporting."""

from .cases import CASES, Dataset, load_case, load_fashion_mnist, load_table
from .estimators import CACHE_MB, boosted_trees, budgeted_svm, exact_svm, intelex_svm
from .measuring import Result, fit_time, measure, measure_intelex, timed
from .reporting import print_machine, print_results, print_speed_up, print_table
from .run import Run, main

__all__ = [
    "CACHE_MB",
    "CASES",
    "Dataset",
    "Result",
    "Run",
    "boosted_trees",
    "budgeted_svm",
    "exact_svm",
    "fit_time",
    "intelex_svm",
    "load_case",
    "load_fashion_mnist",
    "load_table",
    "main",
    "measure",
    "measure_intelex",
    "print_machine",
    "print_results",
    "print_speed_up",
    "print_table",
    "timed",
]
