"""Turn a state of format 1, from a file or a pickle, into one of format 2.

Only this module and migration_tables.py know the older format. They rearrange plain
data, which `read_record` then checks. Release 0.1.0 wrote fewer entries than 0.2.0.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from nbsgd._io.encoding import Record
from nbsgd._io.fields import write_record
from nbsgd._io.format import FORMAT_VERSION, is_own, own_class, stored_class
from nbsgd._io.migration_tables import dense_encoding

_State: TypeAlias = Mapping[str, Any]

_UNKNOWN = -1.0  # a statistic that a stream has not measured


def migrate(state: dict[str, Any], estimator: Any) -> dict[str, Any]:
    """Return the state of an estimator in the present format."""
    if state["version"] == FORMAT_VERSION:
        return state
    name, parameters = own_class(type(estimator)).__name__, state["parameters"]
    if name == "ScreenedSVRCV" and is_own(type(estimator)):
        parameters = {"normalize_y": False} | parameters
    fitted = state["fitted"]
    if fitted is not None:
        schema = _schema(state, fitted)
        if "encoding" in fitted:
            fitted = _tuned(fitted, schema)
        elif "tree" in fitted:
            fitted = _local(fitted, schema)
        elif "tally" in fitted:
            fitted = _budgeted(fitted, schema)
        elif "cv_results" in fitted:
            fitted = _searched(fitted, schema, name.removesuffix("CV"), parameters)
        else:
            fitted = _exact(fitted, schema, parameters)
    return state | {"parameters": parameters, "fitted": fitted}


def migrate_path(state: _State, fitted: Any) -> tuple[Any, dict[str, Any]]:
    """Return the record of a pickled SVMPath, and the attributes that a user added."""
    if state["version"] == FORMAT_VERSION:
        return fitted, state["attached"]
    old = {"_n_active": None} | fitted
    schema = _plain_schema(old.pop("n_features_in_"), None)
    schema.fields["feature_names"] = old.pop("feature_names_in_", None)
    names = "Cs dual_coefs intercepts dual_gaps losses times screened_at_zero"
    names += " screened_at_bound classes _n_active _weight _n_threads _support _vectors"
    fields = {name: old.pop(name) for name in names.split()}
    kernel = _kernel(*old.pop("_kernel"))
    return _record("SVMPath", **fields, _kernel=kernel, _schema=schema), old


def _record(kind: str, /, **fields: Any) -> Record:
    return Record(kind, fields)


def _pick(state: _State, names: str) -> dict[str, Any]:
    return {name: state[name] for name in names.split()}


def _named(values: np.ndarray, names: str) -> dict[str, Any]:
    """Name numbers that were packed by position."""
    return dict(zip(names.split(), values.tolist(), strict=True))


def _kernel(name: Any, gamma: float, degree: int, coef0: float) -> Record:
    return _record("KernelSpec", name=name, gamma=gamma, degree=degree, coef0=coef0)


def _plain_schema(n_features: int, classes: Any) -> Record:
    return _record(
        "Schema",
        n_features=n_features,
        feature_names=None,
        classes=classes,
        class_weight=None if classes is None else np.ones(len(classes)),
        objects=None,
        n_targets=1,
    )


def _schema(state: _State, fitted: _State) -> Record:
    classes = fitted.get("labels", fitted.get("classes"))
    if "encoding" in fitted:
        classes = getattr(fitted["estimator"], "classes_", None)
    schema = _plain_schema(state["n_features"], classes)
    schema.fields["feature_names"] = state["feature_names"]
    for key in fitted.keys() & {"class_weight", "class_weights"}:
        schema.fields["class_weight"] = fitted[key]
    if "objects" in state:
        kernel, rows = state["objects"]
        schema.fields["objects"] = _record("ObjectRows", kernel=kernel, rows=rows)
    return schema


def _calibrated(model: Record, calibration: _State | None) -> Record:
    if calibration is None:
        return model
    sigmoids = _record("Calibration", **calibration)
    return _record("Calibrated", model=model, calibration=sigmoids, decides=False)


def _exact(old: _State, schema: Record, parameters: _State) -> Record:
    model = _record(
        "OneVsOne",
        kernel=_kernel(*_pick(old, "kernel gamma degree coef0").values()),
        vectors=old["support_vectors"],
        counts=old["n_support"],
        coef=old["dual_coef"],
        breaks_ties=bool(parameters.get("break_ties")),
        **_pick(old, "support intercept"),
    )
    return _record(
        "ExactFit",
        model=_calibrated(model, old.get("calibration")),
        schema=schema,
        objective_unit=old.get("objective_unit", old["C"] * old["n_rows"]),
        n_iter=np.atleast_1d(old["n_iter"]),
        has_converged=old["fit_status"] == 0,
        **_pick(old, "C n_rows dual_gap history"),
    )


def _searched(old: _State, schema: Record, name: str, parameters: _State) -> Record:
    results, best = old["cv_results"], old["best_index"]
    chosen = {key: results[f"param_{key}"].tolist()[best] for key in ("C", "gamma")}
    given = {**parameters, **old.get("final_parameters", chosen)}
    final = {key: given.get(key, usual) for key, usual in _defaults(name).items()}
    return _record(
        "GridFit",
        model=_exact(old, schema, final),
        schema=schema,
        results=results,
        best=_record("EstimatorSpec", name=name, parameters=final),
    )


def _defaults(name: str) -> dict[str, Any]:
    return stored_class(name)._defaults()


def _nested(estimator: Any) -> tuple[Record, Record]:
    """Return the fit and the spec of an estimator, which has migrated itself."""
    fitted = write_record(estimator._consistent)
    if not is_own(type(estimator)):
        model = _record("UserModel", estimator=estimator)
        fitted = _record("Fitted", model=model, schema=fitted.fields["schema"])
    name = own_class(type(estimator)).__name__
    parameters = {key: getattr(estimator, key) for key in _defaults(name)}
    return fitted, _record("EstimatorSpec", name=name, parameters=parameters)


def _local(old: _State, schema: Record) -> Record:
    def tree(node: _State | None) -> Record:
        if node is None:
            return _record("Tree", split=None, children=[], overlap_radii=np.empty(0))
        split = _record("Split", **_pick(node, "normals offsets"))
        children = [tree(child) for child in node["children"]]
        return _record(
            "Tree", split=split, children=children, overlap_radii=np.empty(0)
        )

    def cell(stored: Any) -> tuple[Record, Record | None]:
        if not isinstance(stored, np.ndarray):
            return _nested(stored)
        classes = None if old["classes"] is None else stored
        model = _record("Constant", value=stored.item() if classes is None else 0.0)
        own = _plain_schema(schema.fields["n_features"], classes)
        return _record("Fitted", model=model, schema=own), None

    cells, specs = zip(*map(cell, old["estimators"]), strict=True)
    routed = _record(
        "Routed", tree=tree(old["tree"]), cells=cells, **_pick(old, "sizes classes")
    )
    return _record("LocalFit", model=routed, schema=schema, specs=specs)


def _tuned(old: _State, schema: Record) -> Record:
    if "encoders" in old["encoding"]:
        encoding = dense_encoding(old["encoding"]["encoders"])
    else:
        encoding = _record("SparseEncoding", **old["encoding"])
    embedding = old["embedding"]
    fitted, spec = _nested(old["estimator"])
    embedded = _record(
        "Embedded",
        model=_calibrated(fitted, old["calibration"]),
        embedding=_record("Warps" if "knots" in embedding else "Scales", **embedding),
    )
    results = old["results"]
    return _record(
        "TunedFit",
        model=_record("Transformed", model=embedded, encoding=encoding),
        schema=schema,
        best=spec,
        score=np.array(results["mean_test_score"][results["rank_test_score"].argmin()]),
        intervals=None,
        **_pick(old, "results importances"),
    )


def _budgeted(old: _State, schema: Record) -> Record:
    parts = _BudgetedParts(old)
    fit = _record(
        "BudgetedFit",
        model=parts.model,
        schema=schema,
        settings=parts.settings,
        scaler=parts.scaler,
        counters=_record("Counters", **parts.counters),
        history=old["history"],
    )
    if "warm_up" in old:
        stream = parts.warm_up(old["warm_up"])
    elif "stream" in old:
        stream = parts.running(old["stream"])
    elif "continuation" in old:
        stream = parts.after_fit(old["continuation"])
    else:
        return fit
    if "continuation" not in old:
        unrefined = parts.settings.fields | {"refine": False}
        fit.fields["settings"] = _record("BudgetedSettings", **unrefined)
    stream.fields["latest_fit"] = fit
    return _record("RunningStream", stream=stream, schema=schema)


class _BudgetedParts:
    """What format 1 kept beside a stream, and format 2 keeps in it."""

    def __init__(self, old: _State) -> None:
        self._old, settings = old, old["settings"]
        newer = {"auto_average": False, "quantile": 0.5, "n_targets": 1}
        self.settings = _record("BudgetedSettings", **newer, **settings)
        self.scaler = _record("TargetScaler", **_named(old["scaling"], "offset scale"))
        self._scale, self._n_outputs = old["scaling"][1], len(old["intercept"])
        shape = settings["degree"], settings["coef0"]
        self._kernel = _kernel(settings["kernel"], old["gamma"], *shape)
        arrays = _pick(old, "vectors coef intercept")
        self.model = _record(
            "Expansion", kernel=self._kernel, unit=self._scale, **arrays
        )
        counters = _named(old["tally"], "n_steps n_passes total_weight lam y_max beta")
        self.counters: dict[str, Any] = counters | {
            "n_steps": int(counters["n_steps"]),
            "n_passes": int(counters["n_passes"]),
            "beta": None if counters["beta"] < 0 else counters["beta"],
        }

    def warm_up(self, old: _State) -> Record:
        held = _held(old)
        return self._stream(old["seed"], len(old["targets"]), first_rows=held)

    def running(self, old: _State, fitted: Record | None = None) -> Record:
        """The drift detector's state is dropped: a race needs none of it."""
        sgd = self._sgd(old)
        entrants = _record(
            "Entrants",
            sgd=sgd,
            fitted=fitted,
            challenger=None,
            challenger_end=0,
            fitted_end=0,
            race=None,
            horizon=1,
        )
        progress = sgd.fields["checkpoint"].fields
        return self._stream(progress["seed"], progress["step"], entrants=entrants)

    def _stream(self, seed: int, step: int, **fields: Record) -> Record:
        names = "entrants first_rows fresh_rows start bounds first_runs"
        detector = _record(
            "DriftDetector", due=step, n_blocks=0, mean=0.0, variance=0.0
        )
        return _record(
            "Stream",
            settings=self.settings,
            n_outputs=self._n_outputs,
            seed=seed,
            step=step,
            detector=detector,
            **dict.fromkeys(names.split()) | fields,
        )

    def _sgd(self, old: _State) -> Record:
        steps = _named(old["steps"], "window_end offset size")
        clock = {"offset": steps["offset"], "seconds": old["seconds"].item()}
        return _record(
            "OnlineSGD",
            settings=self.settings,
            statistics=self._statistics(old),
            log=_record("StreamLog", history=self._old["history"], **clock),
            beta=self.counters["beta"],
            checkpoint=self._checkpoint(old["learner"]),
            latest=_snapshots(old["latest"]),
            leverage_rows=_held(old.get("far", {})),
            **_pick(steps, "window_end size"),
        )

    def after_fit(self, old: _State) -> Record:
        coef, curvature = old["newton"]["coef"], old["newton"]["curvature"]
        sums = _named(old["sums"], "gain squares offset seconds")
        newton = _record(
            "NewtonLearner",
            settings=self.settings,
            kernel=self._kernel,
            model=_record(
                "Iterate",
                vectors=self._old["vectors"],
                coef=coef[:, :-1],
                intercept=coef[:, -1],
            ),
            curvature=_record(
                "Curvature",
                sample=_held(curvature["sample"]),
                **_named(curvature["sums"], "penalty weight mean_weight covered"),
            ),
            weight=self.counters["total_weight"],
        )
        fitted = _record(
            "OnlineNewton",
            newton=newton,
            scaler=self.scaler,
            n_steps=self.counters["n_steps"] - len(old["scores"]),
            held=_held(old["held"]),
            block_scores=old["scores"],
        )
        stream = _BudgetedParts(old["rival"]).running(old["rival"]["stream"], fitted)
        sgd = stream.fields["entrants"].fields["sgd"].fields
        # The plain learner had yet to see the held rows, and skips them.
        lead = self.counters["n_steps"] - sgd["checkpoint"].fields["step"]
        clock = {"offset": int(sums["offset"]) + lead, "seconds": sums["seconds"]}
        sgd["log"] = _record("StreamLog", history=self._old["history"], **clock)
        return stream

    def _statistics(self, old: _State) -> Record:
        diagonal, spread = old["frame"][-2:] if "frame" in old else (_UNKNOWN, _UNKNOWN)
        space = _record(
            "FeatureSpace",
            spec=self._kernel,
            centre=old["centre"],
            wide=sparse.issparse(old["centre"]),
            allows_float32=old["single"] is True,
        )
        return _record(
            "StreamStatistics",
            space=space,
            scaler=self.scaler,
            n_outputs=self._n_outputs,
            diagonal=float(diagonal),
            spread=float(spread),
        )

    def _checkpoint(self, old: _State) -> Record:
        expansion, inverse = old["expansion"], None
        [maintenance] = old["maintenance"].values()
        # 0.1.0 had one ridge for all vectors, which only suits a radial kernel.
        is_radial = self._old["settings"]["kernel"] in ("rbf", "laplacian")
        if maintenance and ("origin" in old or is_radial):
            ridge, n_swaps = maintenance["totals"].tolist()
            matrix = maintenance["inverse"]
            inverse = _record(
                "Inverse", matrix=matrix, ridge=ridge, n_swaps=int(n_swaps)
            )
        totals = _named(expansion["totals"], "scale norm scale_sum n_summed")
        names = "step n_maintained seed window_start maintained_before_mean"
        counts = _named(old["counts"], f"{names} keeps_retired")
        return _record(
            "Checkpoint",
            retired_sums=expansion["sums"],
            inverse=inverse,
            pace=np.zeros((self._n_outputs, 3)),
            snapshots=_snapshots(old["snapshots"]),
            origin=old["origin"].item() if "origin" in old else 0,
            **_pick(expansion, "vectors stored births retired"),
            **totals | {"n_summed": int(totals["n_summed"])},
            **counts | {"keeps_retired": bool(counts["keeps_retired"])},
            **_named(old["sums"], "total_weight y_max recent_loss recent_weight"),
            **_named(old.get("block", np.zeros(2)), "block_loss block_weight"),
        )


def _held(old: _State) -> Record:
    X, y, weight = (old.get(key) for key in ("X", "targets", "weights"))
    return _record("HeldRows", X=X, y=y, weight=weight)


def _snapshots(old: Iterable[_State]) -> list[Record]:
    return [
        _record(
            "Snapshots",
            windows=each["spans"],
            **_pick(each, "vectors n_alive coef intercept"),
        )
        for each in old
    ]
