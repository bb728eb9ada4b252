"""A model that a release saved gives all that it gave then."""

import json

import pytest

import loadstone as ls
from datasets import DATA
from pinned import calls_of, result_of

SAMPLES = sorted(DATA.glob("format-[12]/*.npz"))


def assert_alike(found, expected, where):
    if isinstance(expected, dict):
        assert isinstance(found, dict) and list(found) == list(expected), where
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list):
        assert isinstance(found, list) and len(found) == len(expected), where
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair, where)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-7, abs=1e-9, nan_ok=True), where
    else:
        assert found == expected, where


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_attribute_and_method_gives_what_it_gave(path):
    lines = map(json.loads, path.with_name("pinned.jsonl").read_text().splitlines())
    pinned = {name: value for stem, name, value in lines if stem == path.stem}
    calls = calls_of(ls.load(path))
    assert len(pinned) > 5
    for name, expected in pinned.items():
        if expected != "refused" or name in calls:
            assert_alike(result_of(calls[name], path), expected, name)
