"""Fits on a real cluster of two worker processes."""

import os
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose

import loadstone as ls
from datasets import blanked, random_mixture
from loadstone._data import dask as cluster

# Dask leaves sockets to the garbage collector, above all those of a worker that died.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

X = blanked(random_mixture(4, 10, 2, spread=0.7).sample(60_000)[0], 0.02)


def mixture(**settings):
    return ls.MixtureOfFactorAnalyzers(4, 2, moves=False, tol=1e-5, **settings)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(
            n_workers=2, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
        ) as workers,
        Client(workers) as client,
    ):
        yield client


@pytest.fixture
def rows(client):
    persisted = da.from_array(X, (5000, -1)).map_blocks(np.copy).persist()
    wait(persisted)
    return persisted


def test_a_fit_on_the_cluster_equals_the_local_one_and_few_rows_travel(client, rows, monkeypatch):
    sizes, reduce = [], cluster.DaskStream.reduce

    def measured(stream, request):
        sizes.append(len(reply := reduce(stream, request)))
        return reply

    monkeypatch.setattr(cluster.DaskStream, "reduce", measured)
    model, expected = mixture().fit(rows), mixture().fit(X)
    assert_allclose(model.loglike_, expected.loglike_, rtol=1e-10)
    assert sorted(sizes)[-2] < X.nbytes / 100
    assert max(sizes) < 24_000 * 11 * 8 + 1000
    assert_allclose(model.predict_proba(rows).compute(), expected.predict_proba(X), atol=1e-7)
    assert not any(client.run(lambda: len(cluster._caches)).values())


@pytest.mark.parametrize("pruning", [False, True])
def test_a_fit_survives_the_loss_of_a_worker(client, rows, pruning):
    client.wait_for_workers(2)
    before, steps = client.run(os.getpid), []

    def end_a_worker(estimator, context):
        steps.append(context.task_name)
        if len(steps) == 2:
            os.kill(min(before.values()), 9)

    hooks = dict.fromkeys(["setup", "teardown", "on_fit_task_begin"], lambda estimator, context: 0)
    callback = SimpleNamespace(**hooks, on_fit_task_end=end_a_worker)
    model = mixture(pruning=pruning).set_callbacks(callback).fit(rows)
    assert len(steps) > 4
    client.wait_for_workers(2)
    assert min(before.values()) not in client.run(os.getpid).values()
    assert model.converged_
    assert_allclose(model.score(X), mixture(pruning=pruning).fit(X).score(X), rtol=0, atol=1e-5)
