"""The history stays bounded and ordered; callbacks and time limits stop a fit."""

import threading

import numpy as np

from nbsgd._common.monitor import MAX_RECORDS, Monitor
from nbsgd._common.run import Run


def test_long_history_keeps_its_ends_and_those_of_its_stages():
    monitor = Monitor(Run(), ["step", "stage"])
    for step in range(1500):
        monitor.record(step=step, stage="sgd" if step <= 1001 else "polish")
    history = monitor.history()
    assert {len(column) for column in history.values()} == {MAX_RECORDS}
    assert {0, 1001, 1499} <= set(history["step"])
    assert 0 < np.diff(history["step"]).min() <= np.diff(history["step"]).max() <= 10


def test_history_goes_on_from_an_earlier_one():
    monitor = Monitor(
        Run(), ["step"], history={"step": np.array([5]), "time": np.array([9.0])}
    )
    monitor.record(step=6)
    assert monitor.history()["step"].tolist() == [5, 6]
    assert monitor.history()["time"][1] >= 9


def test_a_stop_is_final():
    monitor = Monitor(Run(callback=lambda record: record["step"] == 1), ["step"])
    stopped = []
    for step in range(3):
        monitor.record(step=step)
        stopped.append(monitor.stopped)
    assert stopped == [False, True, True]


def test_time_limit():
    assert Monitor(Run(max_time=1e-12), ["step"]).stopped
    assert not Monitor(Run(max_time=1e6), ["step"]).stopped


def test_bar_shows_the_stage_and_leaves_no_thread(capsys):
    threads = threading.active_count()
    with Monitor(Run(verbose=True), ["step", "stage"], total=10) as monitor:
        monitor.record(step=20, stage="polish")
    assert "polish: 100%" in capsys.readouterr().err
    assert threading.active_count() == threads
