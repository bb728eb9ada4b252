"""Threads, forks, signals, pickles and instruction sets."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from joblib import cpu_count
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import loadstone as ls
from datasets import simulate
from estimators import for_iterated_models
from loadstone._native import RUNNABLE, core

TESTS = Path(__file__).parents[1]
X = simulate(6000, 150, 2)  # large enough to use threads


def test_fitting_an_imputer_silences_no_other_thread():
    def rows():
        with ThreadPoolExecutor(1) as pool:
            errors.append(pool.submit(ls.FactorAnalysis(6).fit, X[:, :8]).exception())
        yield X[:, :8]

    errors = []
    ls.FactorImputer(6).fit(ls.Chunks(rows))
    assert isinstance(errors[-1], ls.IdentificationWarning)  # warnings are errors here


@for_iterated_models
def test_python_threads_can_fit_and_share_a_model(make):
    model = make().fit(X)
    with ThreadPoolExecutor(8) as pool:
        fits = [pool.submit(make().fit, X) for _ in range(4)]
        scores = [pool.submit(model.score_samples, X) for _ in range(64)]
    for fit in fits:
        assert_array_equal(fit.result().components_, model.components_)
    for score in scores:
        assert_array_equal(score.result(), model.score_samples(X))


@for_iterated_models
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit(make):
    expected = make().fit(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        fitted = pool.apply_async(make().fit, [X]).get(timeout=120)
    assert_array_equal(fitted.components_, expected.components_)


def test_threadpoolctl_limits_the_threads():
    for limit in (1, 2):
        with threadpool_limits(limit):
            assert core.thread_count() == min(limit, cpu_count())


@for_iterated_models
@pytest.mark.parametrize("data", [X, simulate(300, 3000, 2)], ids=["tall", "wide"])
def test_the_thread_count_does_not_change_the_fit(make, data):
    with threadpool_limits(1):
        alone = make().fit(data)
    assert_allclose(make().fit(data).score(data), alone.score(data), rtol=0, atol=alone.tol)


def run_python(instruction_set, *arguments):
    environment = os.environ | {"LOADSTONE_INSTRUCTION_SET": instruction_set}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("other", [name for name in RUNNABLE if name != ls.instruction_set])
def test_the_other_instruction_sets_equal_the_reference(other):
    chosen = run_python(other, "-c", "import loadstone; print(loadstone._native.core.__name__)")
    assert chosen.stdout.strip() == f"loadstone._core_{other}"
    files = [*TESTS.rglob("test_*_reference.py"), *TESTS.rglob("test_moments.py")]
    result = run_python(other, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files)
    assert result.returncode == 0, result.stdout


def test_an_unknown_instruction_set_is_refused():
    assert "this CPU runs only" in run_python("v9", "-c", "import loadstone").stderr
