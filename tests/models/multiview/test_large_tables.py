"""Tables that are too large to be joined at once are still checked for stray values."""

import numpy as np
import pytest

import loadstone as ls

MODELS = [ls.CCA(1), ls.PLS(1), ls.PLS(1, mode="probabilistic")]


def tables():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(60_000, 8)) + generator.normal(size=(60_000, 1)) + 20
    return X, X[:, :3] + generator.normal(size=(60_000, 3))


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(("view", "named"), [(0, "columns"), (1, "y: 0")])
def test_a_code_for_missing_cells_is_refused_in_either_view(model, view, named):
    views = tables()
    views[view][5::1000, :3] = -999
    with pytest.raises(ValueError, match=f"-999 in 180 cells of .*{named}"):
        model.fit(*views)


def test_a_row_of_totals_is_refused():
    X, y = (np.vstack([table, table.sum(axis=0)]) for table in tables())
    with pytest.raises(ValueError, match="row of totals"):
        ls.PLS(1).fit(X, y)


def test_clean_tables_are_only_sampled(monkeypatch):
    monkeypatch.delattr("loadstone._data.inspection.core.find_extremes")
    X, y = tables()
    joint = ls.CCA(1, views=(8, 3)).fit(np.hstack([X, y]))
    np.testing.assert_allclose(ls.CCA(1).fit(X, y).correlations_, joint.correlations_)
