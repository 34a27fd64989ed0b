"""The public signatures as plain data, so that a release's can be kept and compared."""

import inspect
from importlib import import_module
from importlib.util import find_spec

MODULES = [
    "nbsgd",
    *(f"nbsgd.{n}" for n in ("svm", "theory", "plotting", "dask", "onnx")),
]


def describe(function):
    """Spell each parameter as "KIND name=default"."""
    return [
        f"{each.kind.name} {each.replace(annotation=each.empty)}"
        for each in inspect.signature(function).parameters.values()
    ]


def own_methods(kind):
    """Yield the public methods that nbsgd defines. scikit-learn answers for its own."""
    for name in dir(kind):
        method = inspect.getattr_static(kind, name)
        if name[0] != "_" and not isinstance(method, property):
            method = getattr(kind, name)
            if getattr(method, "__module__", "").startswith("nbsgd"):
                yield name, method


def public_signatures():
    found = {}
    for module in map(import_module, filter(find_spec, MODULES)):
        for name in module.__all__:
            member, path = getattr(module, name), f"{module.__name__}.{name}"
            if name != "SVMPath":  # only svm_path makes one
                found[path] = describe(member)
            for key, method in own_methods(member) if inspect.isclass(member) else ():
                found[f"{path}.{key}"] = describe(method)
    return found
