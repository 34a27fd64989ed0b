"""A program written against a release keeps working, and its files stay untouched."""

import hashlib
import json
from pathlib import Path

import pytest

from freeze import FOLDER
from signatures import public_signatures

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.json"))
each_release = pytest.mark.parametrize("path", RELEASES, ids=lambda path: path.stem)


def positional(parameters):
    return [each for each in parameters if each.startswith("POSITIONAL")]


@each_release
def test_released_signatures_and_defaults_hold(path):
    current = public_signatures()
    for name, released in json.loads(path.read_text())["signatures"].items():
        now = current[name]
        assert set(released) <= set(now), name
        assert positional(now)[: len(positional(released))] == positional(released)
        added = set(now) - set(released)
        assert all("=" in each or "*" in each for each in added), name


@each_release
def test_frozen_files_are_untouched(path):
    found = {
        file.name: hashlib.sha256(file.read_bytes()).hexdigest()
        for file in (FOLDER / path.stem).iterdir()
    }
    assert found == json.loads(path.read_text())["files"]


def test_every_frozen_release_is_pinned():
    assert {path.stem for path in RELEASES} == {path.name for path in FOLDER.iterdir()}
