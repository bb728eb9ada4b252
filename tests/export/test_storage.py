"""Saved models."""

import copy
import gzip
import io
import json
import os
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

import loadstone as ls
from datasets import DATA
from loadstone._common.value import Value
from loadstone._estimator.record import Fitted
from loadstone._export.model_file import FORMAT
from saved_models import HOLES, KINDS, X, fitted, scores_of


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.ls"


def assert_same(one, other):
    if isinstance(one, np.random.RandomState | np.random.Generator):
        assert copy.deepcopy(one).bytes(16) == copy.deepcopy(other).bytes(16)
    elif isinstance(one, Fitted):  # a file holds nothing of single rows
        assert_same(one.without_rows().fields(), other.without_rows().fields())
    elif isinstance(one, Value | BaseEstimator):
        assert type(one) is type(other)
        assert_same(
            *(part.fields() if isinstance(one, Value) else vars(part) for part in (one, other))
        )
    elif isinstance(one, dict):
        assert one.keys() == other.keys()
        assert_same(list(one.values()), [other[key] for key in one])
    elif isinstance(one, list | tuple):
        assert type(one) is type(other)
        for pair in zip(one, other, strict=True):
            assert_same(*pair)
    else:
        assert_array_equal(one, other)


@pytest.mark.parametrize("kind", KINDS)
def test_everything_comes_back_to_the_bit(kind, path):
    ls.save(model := fitted(kind), path)
    loaded = ls.load(path)
    assert_same(model, loaded)
    assert_array_equal(scores_of(loaded), scores_of(model))
    assert str(loaded.summary()) == str(model.summary())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["factors", "holes", "mixture", "mini-batches"])
def test_a_loaded_model_goes_on_as_the_original_would(kind, path):
    ls.save(fitted(kind), path)
    pair = ls.load(path), copy.deepcopy(fitted(kind))
    assert_same(*(model.partial_fit(X[::2]) for model in pair))
    assert_same(*(model.set_params(warm_start=True).fit(HOLES) for model in pair))


@pytest.mark.parametrize("sample", sorted(DATA.glob("format-*/*.npz")), ids=lambda path: path.stem)
def test_the_files_of_every_format_open(sample):
    assert_allclose(
        scores_of(ls.load(sample))[:3], np.loadtxt(sample.with_suffix(".txt"), ndmin=2), atol=1e-12
    )


def test_the_present_format_has_samples():
    assert len(list(DATA.glob(f"format-{FORMAT}/*.npz"))) == len(KINDS)


def test_labels_that_are_not_text_are_still_checked(path):
    frame = X.set_axis(pd.date_range("2024", periods=8), axis=1)
    ls.save(ls.FactorAnalysis(1).fit(frame), path)
    with pytest.raises(ValueError, match="same order"):
        ls.load(path).transform(frame.iloc[:, ::-1])


@pytest.mark.parametrize("kind", ["factors", "mixture"])
def test_damage_gives_an_error_or_the_same_model(kind, path):
    ls.save(fitted(kind), path)
    whole, rng, errors = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(1500):
        content, at = bytearray(whole), rng.integers(len(whole))
        if trial % 3 == 0:
            del content[at : at + rng.choice([1, 50, len(whole)])]
        elif trial % 3 == 1:
            content[at] ^= 1 << rng.integers(8)
        else:
            content[at : at + 8] = rng.bytes(8)
        path.write_bytes(content)
        try:
            loaded = ls.load(path)
        except ValueError as error:
            assert "damaged" in str(error)
            errors += 1
        else:
            assert_same(fitted(kind), loaded)
    assert errors > 1200


def fields_in(header):
    return next(iter(header["fitted"]["Fitted"]["value"].values()))


def rewritten(path, change):
    """With valid checksums. `change` gets the header, the value's fields and the other members."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members.pop("header.json"))
    change(header, fields_in(header), members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {"header.json": json.dumps(header), **members}.items():
            archive.writestr(name, content)
    return path


def array_in(name, array=None, declared=None):
    def change(header, state, members):
        content = io.BytesIO()
        if declared:
            description = {"descr": "<f8", "fortran_order": False, "shape": declared}
            np.lib.format.write_array_header_1_0(content, description)
        else:
            np.save(content, array)
        members[f"{state[name]['array']}.npy"] = content.getvalue()

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, *_: header.update(format=FORMAT + 1, loadstone="9.0"), "newer.*9.0"),
        (lambda header, *_: header.update(estimator="os.system"), "'os.system'"),
        (lambda header, *_: header.update(estimator="PCA"), "PCA does not hold a Mixture"),
        (lambda header, *_: header.update(fitted={"os.system": {}}), "'os.system'"),
        (lambda header, *_: header.update(fitted=3), "damaged"),
        (lambda header, *_: header.update(metadata="-99"), "metadata"),
        (lambda _, state, __: state.update(fit=1), "has no 'fit'"),
        (lambda _, state, __: state.pop("means"), "lacks 'means'"),
        (lambda header, *_: header["settings"]["dict"].pop("tol"), "lacks 'tol'"),
        (
            lambda header, *_: header["fitted"]["Fitted"]["columns"]["Columns"].update(count=9),
            "not valid",
        ),
        (array_in("means", np.zeros((3, 8))), "means"),
        (array_in("means", np.full((2, 8), np.nan)), "means"),
        (array_in("means", np.full((2, 8), None)), "not what it declares"),
        (array_in("means", declared=(10**5, 10**5)), "not what it declares"),
        (array_in("noise_variance", np.zeros((2, 8))), "must be positive"),
        (array_in("weights", np.array([0.3, 0.3])), "sum to 1"),
    ],
)
def test_a_well_formed_file_with_wrong_content_is_refused_cheaply(change, message, path):
    ls.save(fitted("mixture"), path)
    tracemalloc.start()
    with pytest.raises(ValueError, match=message):
        ls.load(rewritten(path, change))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


def test_numpy_opens_the_file_without_pickle(path):
    ls.save(fitted("factors"), path)
    with np.load(path, allow_pickle=False) as members:
        gaussian = fields_in(json.loads(members["header.json"]))["unrotated"]["FactorGaussian"]
        assert_array_equal(members[str(gaussian["mean"]["array"])], fitted("factors").mean_)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_object_takes_the_bytes_of_a_file(kind, path):
    ls.save(fitted(kind), file := io.BytesIO())
    ls.save(fitted(kind), path)
    assert file.getvalue() == path.read_bytes()
    assert_same(ls.load(file), fitted(kind))


def test_a_model_goes_through_a_pipe():
    reading, writing = os.pipe()
    with open(writing, "wb") as file:
        ls.save(fitted("factors"), file)
    with open(reading, "rb") as file:
        assert_same(ls.load(file), fitted("factors"))


def test_a_model_goes_into_a_compressed_or_an_appending_file(path):
    for opened, mode in (open, "ab"), (gzip.open, "wb"):
        with opened(path, mode) as file:
            ls.save(fitted("factors"), file)
        with opened(path, "rb") as file:
            assert_same(ls.load(file), fitted("factors"))


@pytest.mark.parametrize("wrong", [None, b"PK", io.StringIO()])
def test_what_is_no_binary_file_is_not_called_damaged(wrong):
    with pytest.raises(TypeError, match="load takes a path or a binary file"):
        ls.load(wrong)


def test_settings_keep_their_labels_and_their_whole_numbers(path):
    start, centres = X.var()[::-1] * np.linspace(0.2, 0.9, X.shape[1]), X.iloc[:2, ::-1]
    for model, result in [
        (ls.FactorAnalysis(2, noise_variance_init=start, solver="em", tol=1), "noise_variance_"),
        (ls.GaussianMixture(2, means_init=centres), "means_"),
        (ls.CCA(views=np.array([3, X.shape[1] - 3], np.int32)), "coef_"),
    ]:
        ls.save(model.fit(X), path)
        assert_array_equal(getattr(ls.load(path).fit(X), result), getattr(model, result))


def test_metadata_cannot_be_edited_and_outlasts_partial_fit(path):
    ls.save(ls.FactorAnalysis(2).fit(X), path, {"missing": ["-99"]})
    (model := ls.load(path)).metadata_["missing"].clear()
    assert model.partial_fit(X).metadata_ == {"missing": ["-99"]}


def test_metadata_lasts_until_the_next_fit(path):
    ls.save(fitted("factors"), path, {"run": np.int64(7), "tags": ["a"]})
    ls.save(ls.load(path), path)
    assert ls.load(path).metadata_ == {"run": 7, "tags": ["a"]}
    assert not hasattr(ls.load(path).fit(X), "metadata_")
    before = path.read_bytes()
    for wrong in ("text", {"model": object()}, {"score": np.nan}):
        with pytest.raises((TypeError, ValueError), match="metadata must be"):
            ls.save(fitted("factors"), path, wrong)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "sample", sorted(DATA.glob("format-[12]/*.npz")), ids=lambda path: path.stem
)
def test_an_older_file_is_saved_again_as_it_is(sample, path):
    ls.save(model := ls.load(sample), path)
    assert_array_equal(scores_of(ls.load(path)), scores_of(model))


@pytest.mark.skipif(os.name != "posix", reason="It needs a limit on file size.")
@pytest.mark.parametrize("handler", ["SIG_DFL", "SIG_IGN"], ids=["killed", "disk full"])
def test_a_save_that_ends_midway_leaves_the_old_file_whole(path, handler):
    ls.save(fitted("mixture"), path)
    before = path.read_bytes()
    script = (
        "import resource, signal, sys, loadstone as ls, numpy as np\n"
        "model = ls.FactorAnalysis.from_parameters(np.ones((9, 9999)), np.ones(9999))\n"
        f"signal.signal(signal.SIGXFSZ, signal.{handler})\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))\n"
        "ls.save(model, sys.argv[1])"
    )
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert result.returncode < 0 if handler == "SIG_DFL" else "too large" in result.stderr
    assert path.read_bytes() == before
    assert len(list(path.parent.iterdir())) == 1 + (handler == "SIG_DFL")


@pytest.mark.skipif(os.name != "posix", reason="It needs modes and links.")
def test_saving_keeps_a_files_mode_and_follows_a_link(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    ls.save(fitted("factors"), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert ls.load(path).n_components_ == 2


def test_what_cannot_be_saved_is_refused_and_writes_nothing(path):
    class Mine(ls.FactorAnalysis):
        pass

    with pytest.raises(NotFittedError):
        ls.save(ls.FactorAnalysis(), path)
    with pytest.raises(TypeError, match="own estimators"):
        ls.save(Mine(1).fit(X), path)
    with pytest.raises(TypeError, match="then a path"):
        ls.save(path, fitted("factors"))
    with pytest.raises(FileNotFoundError, match="nowhere/m'"):
        ls.save(fitted("factors"), path.parent / "nowhere/m")
    assert not list(path.parent.iterdir())
