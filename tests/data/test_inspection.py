"""What is no observation is not fitted as one, whatever the estimator and the source."""

import copy

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import loadstone as ls
from datasets import blanked, named, two_factors
from estimators import for_kinds, messages
from internals import state
from loadstone._data.inspection import Inspection
from loadstone._data.table import Table


def answers(n=600, seed=0):
    return 1.0 + np.digitize(two_factors(n, seed), [-1.3, -0.5, 0.4, 1.2])


def coded(X, code, share=0.02, seed=1):
    return np.where(np.isnan(blanked(X, share, seed)), code, X)


def with_totals(X, *summaries):
    return np.vstack([X, *(getattr(np, name)(X, axis=0) for name in summaries or ["nansum"])])


def saved(X, path):
    if path.suffix == ".npy":
        np.save(path, X)
    else:
        getattr(named(X), f"to_{path.suffix[1:]}")(path, index=False)
    return ls.scan(path)


SOURCES = {
    "array": lambda X, _: X,
    "Fortran float32": lambda X, _: np.asfortranarray(X, "f4"),
    "frame": lambda X, _: named(X),
    "sparse": lambda X, _: sparse.csr_array(X),
    "chunks": lambda X, _: ls.Chunks(np.array_split(X, 7)),
    "iterator": lambda X, _: iter(np.array_split(X, 7)),
    "Dask": lambda X, _: da.from_array(X, (len(X) - 1, -1)),
    "CSV": lambda X, folder: saved(X, folder / "a.csv"),
    "Parquet": lambda X, folder: saved(X, folder / "a.parquet"),
    "npy": lambda X, folder: saved(X, folder / "a.npy"),
}
for_sources = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
FUNCTIONS = [ls.Moments.from_data, ls.adequacy, ls.reliability, ls.polychoric, ls.suggest_n_factors]


@for_kinds()
def test_every_estimator_refuses_a_code_and_a_row_of_totals(kind):
    model = copy.copy(kind.fitted())
    for X, cause in [(coded(answers(), 999), "999"), (with_totals(answers()), "Row 600.*totals")]:
        with pytest.raises(ValueError, match=cause):
            kind.refit(model, X)
    assert state(model) == state(kind.fitted())


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("holes", [0, 0.05])
def test_every_function_refuses_them(function, holes):
    X = blanked(answers(), holes)
    for wrong, cause in [(coded(X, -99), "missing=-99"), (with_totals(X), "totals")]:
        with pytest.raises(ValueError, match=cause):
            function(wrong)


@for_sources
def test_every_source_gives_the_same_verdict(source, tmp_path):
    model = ls.FactorAnalysis(2)
    with pytest.raises(ValueError, match=r"-99.9 in \d+ cells"):
        model.fit(source(coded(answers(), -99.9), tmp_path))
    with pytest.raises(ValueError, match=r"Row 600 .*skip_last=1"):
        model.fit(source(with_totals(answers()), tmp_path))
    with messages() as texts:
        model.fit(source(np.insert(answers(), 300, 2001 + np.arange(8) ** 2, 0), tmp_path))
    assert sum("Row 300 of X" in text for text in texts) == 1


@pytest.mark.parametrize(
    "X",
    [
        coded(coded(answers(), -99), -98, seed=2),
        coded(coded(answers(), -99), 99, seed=2),
        coded(answers() > 3, 99),
        coded(answers(), -9, 0.6),
        coded(50 + 10 * two_factors(), -999),
        np.c_[coded(answers()[:, :2], -99), np.random.default_rng(0).normal(50, 99, (600, 40))],
        np.r_[answers(), np.full((1, 8), -99)],
        coded(answers(60_000), 999_999, 2e-5),
    ],
)
def test_usual_codes_are_refused(X):
    for model in (ls.FactorAnalysis(1), ls.PCA(1)):
        with pytest.raises(ValueError, match="code for missing cells"):
            model.fit(X)


@pytest.mark.parametrize(
    ("X", "value"),
    [
        (coded(answers(), 9, 0.1), 9),
        (coded(100 + 5 * two_factors(), 0), 0),
        (coded(answers(), 255), 255),
    ],
)
def test_other_values_that_stand_apart_are_named(X, value):
    with pytest.warns(ls.DataWarning, match=f"X has {value} in"):
        ls.PCA(1).fit(X)


@pytest.mark.parametrize(
    "X",
    [
        with_totals(answers(), "sum", "mean"),
        with_totals(answers(9)),
        with_totals(answers())[::-1],
        with_totals(two_factors(5000)).round(5),
        np.insert(answers(50_000), 20_000, answers(50_000).sum(axis=0), 0),
        np.c_[with_totals(answers()), np.arange(601)],
    ],
)
def test_totals_are_refused_wherever_they_stand(X):
    with pytest.raises(ValueError, match="row of totals"):
        ls.FactorAnalysis(1).fit(X)


def test_summaries_at_the_end_of_a_text_file_ask_for_skip_last(tmp_path):
    frame = named(answers())
    pd.concat([frame, frame.agg(["sum", "count", "std"])]).to_csv(
        path := tmp_path / "a.csv", index=False
    )
    with pytest.raises(ValueError, match="skip_last=3"):
        ls.PCA(1).fit(ls.scan(path))
    assert ls.PCA(1).fit(ls.scan(path, skip_last=3)).n_samples_ == 600
    assert ls.PCA(1).fit(ls.scan(path, skip_last=0)).n_samples_ == 603


HONEST = {
    "heavy tails": lambda rng, n, p: rng.normal(size=(n, p)) / rng.chisquare(3, (n, 1)) ** 0.5,
    "skewed": lambda rng, n, p: np.exp(rng.normal(size=(n, 1)) + rng.normal(size=(n, p))),
    "counts": lambda rng, n, p: rng.poisson(
        np.exp(rng.normal(size=(n, 1)) + rng.normal(-1, 1, (n, p)))
    ),
    "word counts": lambda rng, n, p: rng.zipf(2, (n, p)) - 1,
    "rare flags": lambda rng, n, p: rng.random((n, p)) < 0.004,
    "rare counts": lambda rng, n, p: rng.poisson(0.03, (n, p)),
    "short scales": lambda rng, n, p: rng.choice([1, 2, 3], (n, p), p=[0.9, 0.08, 0.02]),
    "uneven scales": lambda rng, n, p: rng.choice([0, 1, 3, 9], (n, p), p=[0.5, 0.3, 0.15, 0.05]),
    "percentages": lambda rng, n, p: rng.integers(0, 100, (n, p)),
}


@pytest.mark.parametrize("draw", HONEST.values(), ids=HONEST)
def test_honest_extremes_pass_unremarked(draw):
    rng = np.random.default_rng(0)
    with messages() as texts:
        for n, p in [(100, 4), (500, 8), (200, 100), (4000, 10)] * 10:
            ls.Moments.from_data(draw(rng, n, p))
    assert not texts


def test_parts_add_up_to_the_strays_that_numpy_finds():
    X, found = blanked(coded(answers(3000), -99), 0.1), Inspection()
    for part in np.array_split(X, 11):
        found.add_rows(Table(part))
    strays = found.extremes.strays()
    assert [(own.column, own.value) for own in strays] == [(j, -99) for j in range(8)]
    for own, column in zip(strays, X.T, strict=True):
        assert (own.count, own.row) == ((column == -99).sum(), (column == -99).argmax())
        assert (own.rest_low, own.rest_high) == (1, 5)
        assert own.rest_deviation == pytest.approx(column[column > 0].std())
