"""Interrupts, scarce memory, full disks, long loops and huge tables, for every estimator."""

import copy
import json
import os
import platform
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_allclose

import loadstone as ls
from datasets import for_any_model
from estimators import KINDS, for_every_class, for_kinds
from internals import state

OTHER = for_any_model(200, 9, seed=1)


def refit_until(kind, model, last_call):
    """Raises KeyboardInterrupt at this call of a Python function. Returns the number of calls."""
    calls = 0

    def count(frame, event, _):
        nonlocal calls
        # Python would swallow an exception in a generator that is being discarded.
        calls += event == "call" and not frame.f_code.co_flags & 0x20
        if calls == last_call:
            raise KeyboardInterrupt

    with np.errstate():  # an interrupt within NumPy can leave its handling of errors changed
        sys.setprofile(count)
        try:
            kind.refit(model, OTHER)
        finally:
            sys.setprofile(None)
    return calls


@for_every_class
def test_ctrl_c_at_any_moment_leaves_the_old_model_or_the_whole_new_one(kind):
    before, finished = state(kind.fitted()), kind.refit(copy.copy(kind.fitted()), OTHER)
    calls, kept = refit_until(kind, copy.copy(kind.fitted()), -1), []
    for last_call in np.unique(np.linspace(1, calls, 30, dtype=int)).tolist():
        model = copy.copy(kind.fitted())
        with pytest.raises(KeyboardInterrupt):
            refit_until(kind, model, last_call)
        kept.append(state(model) == before)
        assert kept[-1] or state(model) == state(finished)
    assert all(kept[:-3])


def interrupt(kind, model, X, delay):
    before = state(model)
    timer = threading.Timer(delay, os.kill, [os.getpid(), signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            kind.refit(model, X)
    finally:
        timer.cancel()
    assert state(model) == before


@for_every_class
def test_ctrl_c_in_a_long_pass_keeps_the_model(kind, ctrl_c):
    cells = np.resize(np.random.default_rng(0).integers(1, 99, 9973, "i1"), 2**22)
    interrupt(kind, copy.copy(kind.fitted()), sliding_window_view(cells, 128), 0.03)


@for_kinds(lambda kind: "n_init" in kind.settings, KINDS)
def test_ctrl_c_ends_an_endless_fit_and_keeps_the_model(kind, ctrl_c):
    model = copy.copy(kind.fitted()).set_params(n_init=10**9)
    interrupt(kind, model, for_any_model(3000, 150), 0.2)


@pytest.fixture(scope="module")
def scarcity(tmp_path_factory):
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("It needs the limits of Linux, and the counts of glibc.")
    folder = os.pathsep.join(map(os.path.abspath, sys.path))
    # Large blocks go back to the system at once, so that a limit is felt.
    settings = {"MALLOC_MMAP_THRESHOLD_": "8192", "MALLOC_TOP_PAD_": "0", "PYTHONPATH": folder}
    script = Path(__file__).parents[1] / "scarcity.py"
    trials = ["failed_allocations", "growth", "full_disks"]
    result = subprocess.run(
        [sys.executable, script, tmp_path_factory.mktemp("scarcity"), *trials],
        env=os.environ | settings | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@for_every_class
def test_a_failed_allocation_keeps_the_model_and_a_later_fit_is_right(kind, scarcity):
    found = scarcity["failed_allocations"][kind.name]
    assert set(found["kept"]) == {True}
    assert found["recovered"]


@for_every_class
def test_a_full_disk_changes_no_file_and_the_error_names_it(kind, scarcity):
    for path, found in scarcity["full_disks"][kind.name].items():
        assert found["kept"], path
        assert path in found["error"] and "too large" in found["error"]
        assert len(found["error"].splitlines()) == 1


@for_every_class
def test_fits_in_a_loop_do_not_grow_the_process(kind, scarcity):
    """One leaked covariance would be 288 bytes, and one object."""
    heap, objects = scarcity["growth"][kind.name]
    assert heap < 100 and objects < 0.9


@for_every_class
@pytest.mark.skipif(os.name != "posix", reason="It needs sparse files.")
def test_cells_more_than_two_to_the_32_bytes_apart_are_found(kind, tmp_path):
    X = np.round(8 * for_any_model()).astype("i1")
    room = np.memmap(tmp_path / "sparse", "i1", "w+", shape=2**33)
    for strides in [(2**24, 1), (1, 2**30)]:
        far = as_strided(room, X.shape, strides)
        far[:] = X
        assert_allclose(kind.scores(kind.fit(far), far), kind.scores(kind.fit(X), X), atol=1e-8)
    (tmp_path / "sparse").unlink()


def test_more_than_two_to_the_31_cells_are_scored():
    p, cells = 2**10, np.resize(np.arange(101, dtype="i1"), 2**21 + 2**11)
    X = sliding_window_view(cells, p)
    model = ls.PCA(1).fit(X[:50])
    expected = (X[:101] - model.mean_) @ model.components_[0]
    assert X.size > 2**31
    assert_allclose(model.transform(X)[:, 0], np.resize(expected, len(X)), atol=1e-9)
