"""Threads, forks, Ctrl-C and leaks."""

import copy
import gc
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import joblib
import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

from subjects import ALL, BUDGETED, STREAMING, each, reference

pytestmark = pytest.mark.resources


def threaded_scores(subject, n_threads=2):
    """Fit and score on enough rows for the work to be shared among threads."""
    model = subject.fit(*subject.data(3000), n_threads=n_threads)
    return subject.scores(model, subject.data(30_000)[0])


@contextmanager
def interrupted(after):
    """Press Ctrl-C during the block, which must then end promptly and tidily."""
    threads, pressed = threading.active_count(), []

    def press():
        pressed.append(time.process_time())
        os.kill(os.getpid(), signal.SIGINT)

    gc.collect()  # a finaliser of other tests' garbage would swallow the interrupt
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(after, press)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, handler)
    # Processor time of two threads, which a busy machine does not stretch.
    assert time.process_time() - pressed[0] < 2 * 0.5
    assert threading.active_count() <= threads


def growth_mb(job, repeats):
    """How much the process grows over the repeats, once it has warmed up."""
    sizes = []
    for count in (repeats // 5, repeats):
        for _ in range(count):
            job()
        gc.collect()
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    return sizes[1] - sizes[0]


@each(ALL)
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_any_thread_count_and_a_forked_child_give_the_same_bits(subject):
    expected = threaded_scores(subject, 1)
    assert_array_equal(threaded_scores(subject, 3), expected)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(threaded_scores(subject), expected)
    )
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


@each(ALL)
def test_many_threads_share_one_model(subject):
    model, X = copy.deepcopy(reference(subject)), subject.data(4000)[0]
    with ThreadPoolExecutor(8) as pool:
        parts = list(
            pool.map(lambda rows: subject.scores(model, rows), np.split(X, 40))
        )
    assert_array_equal(np.concatenate(parts), subject.scores(reference(subject), X))


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_inside_joblib_workers(backend):
    subjects = ALL[:-1]
    models = joblib.Parallel(2, backend=backend)(
        joblib.delayed(subject.make().fit)(*subject.data()) for subject in subjects
    )
    for subject, model in zip(subjects, models, strict=True):
        assert_array_equal(subject.scores(model), subject.scores(reference(subject)))


@each(ALL)
def test_ctrl_c_in_fit_leaves_the_earlier_model(subject):
    X, y = subject.data(200_000)
    model = copy.deepcopy(reference(subject)).set_params(n_threads=2)
    if subject.is_budgeted:
        model.set_params(budget=4000)
    with interrupted(after=0.25):
        model.fit(X, np.random.default_rng(0).permutation(y))
    assert_array_equal(subject.scores(model), subject.scores(reference(subject)))


@each(ALL)
def test_ctrl_c_in_predict(subject):
    X, y = subject.data()
    model = subject.fit(np.tile(X, 40), y, n_threads=2)
    rows = np.broadcast_to(np.tile(X[0], 40), (3_000_000, 200))
    with interrupted(after=0.25):
        model.predict(rows)


@each(BUDGETED)
def test_ctrl_c_leaves_a_stream_usable(subject):
    X, y = subject.data(1_000_000)
    model = subject.fit(budget=2000, refine=False)
    with interrupted(after=0.25):
        while True:
            model.partial_fit(X, y)
    assert subject.quality(model) > 0.7
    assert subject.quality(model.partial_fit(X[:500], y[:500])) > 0.7


@each(STREAMING)
@pytest.mark.slow
def test_ten_thousand_chunks_leak_nothing(subject):
    X, y = subject.data(20)
    model = subject.fit(budget=20)
    assert growth_mb(lambda: model.partial_fit(X, y).predict(X), 10_000) < 2


@each(ALL)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The spread of y")  # pytest would keep each one
def test_thousands_of_fits_leak_nothing(subject):
    X, y = subject.data(12)
    repeats = 50 if subject.is_auto else 2000  # each of which tunes by many fits
    assert growth_mb(lambda: subject.fit(X, y).predict(X), repeats) < 1
