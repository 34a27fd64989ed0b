"""The names that stored models depend on. Code may be renamed; these may not.

Add to the tables freely. To change what a stored name means, raise `FORMAT_VERSION`
and convert the older states on reading. The other keys of a state are string literals
in the `export` methods, and the frozen models in the tests hold them in place.
"""

from collections.abc import Iterable, Mapping
from pkgutil import resolve_name
from typing import Any, TypeAlias

FORMAT = "nbsgd"
FORMAT_VERSION = 1

# Stored name: where the public API has the class.
CLASSES = {
    "AutoSVC": "nbsgd:AutoSVC",
    "AutoSVR": "nbsgd:AutoSVR",
    "NBSGDClassifier": "nbsgd:NBSGDClassifier",
    "NBSGDRegressor": "nbsgd:NBSGDRegressor",
    "ScreenedSVC": "nbsgd:ScreenedSVC",
    "ScreenedSVR": "nbsgd:ScreenedSVR",
    "ScreenedSVCCV": "nbsgd:ScreenedSVCCV",
    "ScreenedSVRCV": "nbsgd:ScreenedSVRCV",
    "LocalClassifier": "nbsgd:LocalClassifier",
    "LocalRegressor": "nbsgd:LocalRegressor",
    "SVC": "nbsgd.svm:SVC",
    "SVR": "nbsgd.svm:SVR",
    "NuSVC": "nbsgd.svm:NuSVC",
    "NuSVR": "nbsgd.svm:NuSVR",
    "OneClassSVM": "nbsgd.svm:OneClassSVM",
    "SVMPath": "nbsgd:SVMPath",
}

# Stored name: the field that holds it. Records that are stored as arrays or tuples
# have the order of their table.
Layout: TypeAlias = Mapping[str, str]


def _same(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


BUDGETED_SETTINGS = _same(
    "loss epsilon normalize_y C alpha kernel gamma degree coef0 budget max_budget beta "
    "beta_fraction maintenance update average refine fit_intercept max_iter shuffle"
)
MODEL = _same("vectors coef intercept")
SNAPSHOTS = _same("vectors n_alive coef intercept spans")
SCALING = _same("offset scale")
TALLY = _same("n_steps n_passes total_weight lam y_max beta")
KERNEL_CHOICE = _same("name gamma degree coef0")


def store_record(record: Any, layout: Layout) -> dict[str, Any]:
    """Return a record's fields under their stored names, in the stored order."""
    return {stored: getattr(record, field) for stored, field in layout.items()}


def record_fields(values: Iterable[Any], layout: Layout) -> dict[str, Any]:
    """Name values that are in the stored order by the fields that hold them."""
    return dict(zip(layout.values(), values, strict=True))


def stored_class(name: str) -> Any:
    """Return the class that a stored name stands for."""
    return resolve_name(CLASSES[name])


def stored_name(kind: type) -> str | None:
    """Return a class's stored name, or None for a class of the user's."""
    for name, path in CLASSES.items():
        if path.endswith(f":{kind.__name__}") and resolve_name(path) is kind:
            return name
    return None
