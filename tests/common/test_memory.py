"""The memory limit is that of this process's own control groups. Defaults fit it."""

import numpy as np
import pytest

import nbsgd
from nbsgd._common import memory
from nbsgd._common.memory import _group_limits


@pytest.mark.parametrize(
    ("membership", "tree", "name", "unlimited"),
    [
        ("0::/slurm/job_7/step_0\n", "", "memory.max", "max"),
        (
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n",
            "memory",
            "memory.limit_in_bytes",
            str(2**63 - 4096),
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_a_limit_above_the_own_group_counts(
    tmp_path, membership, tree, name, unlimited
):
    limits = {"slurm": 9000, "slurm/job_7": 4000, "slurm/job_7/step_0": unlimited}
    for group, limit in (limits | {"slurm/job_8": 1000, "other": 10}).items():
        folder = tmp_path / tree / group
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{limit}\n")
    (tmp_path / "membership").write_text(membership)
    assert min(_group_limits(tmp_path / "membership", tmp_path)) == 4000


def test_a_container_sees_its_group_as_the_root(tmp_path):
    (tmp_path / "memory.max").write_text("5000\n")
    (tmp_path / "membership").write_text("0::/docker/abc\n")
    assert list(_group_limits(tmp_path / "membership", tmp_path)) == [5000]
    assert list(_group_limits(tmp_path / "absent", tmp_path)) == []


@pytest.mark.filterwarnings("ignore:The model was still improving")
@pytest.mark.parametrize(
    "model",
    [
        nbsgd.ScreenedSVC(),
        nbsgd.ScreenedSVCCV(Cs=[1], gammas=1, cv=2),
        nbsgd.LocalClassifier(),
        nbsgd.NBSGDClassifier(random_state=0),
        nbsgd.NBSGDClassifier("log_loss", gamma=20, C=100, random_state=0),
        nbsgd.NBSGDClassifier(budget=50, beta=100, random_state=0),
    ],
    ids=repr,
)
def test_default_sizes_shrink_to_fit(model, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 4e6)
    X = np.random.default_rng(0).normal(size=(600, 3))
    y = X[:, 0] * X[:, 1] > 0
    assert model.fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize(
    "model", [nbsgd.ScreenedSVC(cache_size=2000), nbsgd.NBSGDClassifier(budget=500)]
)
def test_a_size_that_was_asked_for_is_refused(model, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 4e6)
    X = np.random.default_rng(0).normal(size=(600, 3))
    with pytest.raises(ValueError, match="of memory"):
        model.fit(X, X[:, 0] > 0)
