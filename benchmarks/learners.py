"""The budgeted learners, set up for a case."""

from typing import Any

from nbsgd import NBSGDClassifier, NBSGDRegressor, ScreenedSVC, ScreenedSVR

from harness import Dataset, Result, Run


def learner(data: Dataset, **overrides: Any) -> Any:
    """Defaults, but for the case's C, gamma and budget."""
    kind = NBSGDRegressor if data.is_regression else NBSGDClassifier
    settings = {**data.settings, "budget": data.case.budget, "random_state": 0}
    return kind(**settings | overrides)


def refined(run: Run, data: Dataset, budget: int | str | None = None) -> Result:
    """Measure a default fit, at the case's budget unless another is given."""
    budget = budget or data.case.budget
    return run.measure(f"nbsgd {budget}", learner(data, budget=budget), data)


def exact(run: Run, data: Dataset) -> Result:
    """Measure nbsgd's exact solver, as the yardstick of a budgeted fit."""
    kind = ScreenedSVR if data.is_regression else ScreenedSVC
    return run.measure("nbsgd exact", kind(**data.settings), data)


def single_pass(run: Run, data: Dataset) -> Result:
    """Measure one averaged pass with 500 vectors, without refinement."""
    estimator = learner(data, budget=500, refine=False, max_iter=1)
    return run.measure("nbsgd one pass", estimator, data)
