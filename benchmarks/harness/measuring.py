"""Time a model and measure its memory, the same way for nbsgd and for its peers."""

import copy
import ctypes
import gc
import math
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .cases import Dataset
from .estimators import CACHE_MB, intelex_svm

_PAUSE_SECONDS = 0.2  # BLAS, OpenMP and TBB threads spin for a while after their work.
_REPEAT_SECONDS = 2.0  # A job is not repeated once its runs have taken this long.


@dataclass(frozen=True)
class Result:
    """Test accuracy or R2 in percent, seconds, and the fit's extra megabytes."""

    case: str
    name: str
    score: float
    fit_time: float
    predict_time: float
    peak_mb: float
    model: Any


def measure(name: str, estimator: Any, data: Dataset, repeats: int = 5) -> Result:
    """Fit copies of an estimator on the training rows, and score the test rows."""

    def fit() -> Any:
        return copy.deepcopy(estimator).fit(data.X_train, data.y_train)

    (model, fit_seconds), peak_mb = _peak_memory(lambda: timed(fit, repeats))
    predicted, predict_seconds = timed(lambda: model.predict(data.X_test), repeats)
    score = data.score(predicted)
    return Result(data.name, name, score, fit_seconds, predict_seconds, peak_mb, model)


def measure_intelex(data: Dataset) -> Result:
    """Measure scikit-learn-intelex's SVC or SVR."""
    kind = intelex_svm().SVR if data.is_regression else intelex_svm().SVC
    if data.X_train.shape[1] <= 1000:
        data = data.dense()  # On sparse w8a, intelex is slower and its model is wrong.
    return measure("intelex", kind(**data.settings, cache_size=CACHE_MB), data)


def fit_time(model: Any, X: Any, y: np.ndarray) -> float:
    """Return the median seconds of a fit."""
    return timed(lambda: model.fit(X, y))[1]


def timed(job: Callable[[], Any], repeats: int = 5) -> tuple[Any, float]:
    """Return a job's result and its median seconds. A slow job runs fewer times."""
    time.sleep(_PAUSE_SECONDS)
    seconds: list[float] = []
    while len(seconds) < repeats and sum(seconds) < _REPEAT_SECONDS:
        result = None  # The previous result would count towards the peak memory.
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return result, statistics.median(seconds)


def _peak_memory(job: Callable[[], Any]) -> tuple[Any, float]:
    """Return a job's result and by how many MB it raised the resident memory.

    This reads Linux's high-water mark, so native allocations count.
    """
    before = _resident_mb()
    return job(), math.nan if math.isnan(before) else _high_water_mb() - before


def _resident_mb() -> float:
    """Return the MB now in use. It needs Linux and glibc, and is NaN elsewhere."""
    gc.collect()
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # Freed pages would hide any growth.
        Path("/proc/self/clear_refs").write_text("5")  # This resets VmHWM.
    except OSError:
        return math.nan
    return _high_water_mb()


def _high_water_mb() -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6
