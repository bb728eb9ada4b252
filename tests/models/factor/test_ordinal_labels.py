"""A model of polychoric correlations matches categories by their labels."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import loadstone as ls
from datasets import blanked, blocks, named
from internals import without_category_labels

WORDS = ["never", "rarely", "often", "always"]
CODES = named(blanked(np.digitize(blocks(400, [5], [0.7]), [-0.8, 0, 1]).astype(float), 0.1))
ANSWERS = CODES.apply(lambda c: pd.Categorical.from_codes(c.fillna(-1).astype(int), WORDS, True))
TEXT = {name: [word if word in WORDS else None for word in ANSWERS[name]] for name in ANSWERS}
MODEL = ls.FactorAnalysis(1).fit(ls.polychoric(ANSWERS))
EXPECTED = ls.FactorAnalysis(1).fit(ls.polychoric(CODES))
DECLARED = {
    "pandas": ANSWERS,
    "unused": ANSWERS.apply(
        lambda c: c.cat.set_categories(["less", *WORDS[:2], "so-so", *WORDS[2:]])
    ),
    "Polars Enum": pl.DataFrame(TEXT).cast(pl.Enum(WORDS)),
    "Arrow dictionary": pa.Table.from_pandas(ANSWERS),
    "Arrow batch": pa.RecordBatch.from_pandas(ANSWERS),
}
OTHERS = {
    "reordered": ANSWERS.apply(lambda c: c.cat.reorder_categories(sorted(WORDS))),
    "unordered": pd.DataFrame(TEXT).astype("category"),
    "text": pd.DataFrame(TEXT),
    "nullable text": pd.DataFrame(TEXT).astype("string"),
    "Polars text": pl.DataFrame(TEXT),
    "Polars Categorical": pl.DataFrame(TEXT).cast(pl.Categorical),
    "Arrow text": pa.table(TEXT),
}


@pytest.mark.parametrize("X", DECLARED.values(), ids=DECLARED)
def test_declared_categories_are_fitted_in_their_order(X):
    moments = ls.polychoric(X)
    assert_allclose(moments.correlation, ls.polychoric(CODES).correlation)
    assert moments.categories[0].tolist() == WORDS


@pytest.mark.parametrize("X", (DECLARED | OTHERS).values(), ids=DECLARED | OTHERS)
def test_answers_score_the_same_however_they_are_held(X, tmp_path):
    ls.save(MODEL, tmp_path / "m.npz")
    for model in MODEL, ls.load(tmp_path / "m.npz"):
        assert_allclose(model.transform(X), EXPECTED.transform(CODES))
        assert_allclose(model.score(X), EXPECTED.score(CODES))
    assert_allclose(MODEL.bootstrap(X, 3).loadings, EXPECTED.bootstrap(CODES, 3).loadings)


def test_a_row_scores_the_same_with_only_its_own_categories():
    row = ANSWERS[7:8].apply(lambda c: c.cat.remove_unused_categories())
    assert_allclose(MODEL.transform(row), EXPECTED.transform(CODES)[7:8])
    with pytest.warns(UserWarning, match="feature names"):
        assert_allclose(MODEL.transform(row.to_numpy().tolist()), MODEL.transform(row))


@pytest.mark.parametrize(("label", "shown"), [("sometimes", "'sometimes'"), (2, "2")])
def test_an_unknown_label_is_refused_by_name(label, shown):
    for call in MODEL.transform, MODEL.score, MODEL.bootstrap:
        with pytest.raises(ValueError, match=f"{shown} in column 'v2'.*'never', 'rarely'"):
            call(ANSWERS.assign(v2=label))


@pytest.mark.parametrize("kind", ["text", "unordered", "Polars Categorical", "Arrow text"])
def test_text_of_no_declared_order_is_not_fitted(kind):
    with pytest.raises(ValueError, match=r"column 'v0'.*ordered=True"):
        ls.polychoric(OTHERS[kind])


def test_numbers_that_were_declared_in_another_order_are_matched_by_value():
    order = np.array([3, 5, 1, 2])
    declared = ANSWERS.apply(lambda c: c.cat.rename_categories(order))
    model = ls.FactorAnalysis(1).fit(ls.polychoric(declared))
    for X in declared, declared.astype(float), declared.astype(float).astype("string"):
        assert_allclose(model.transform(X), EXPECTED.transform(CODES))
        assert_allclose(model.bootstrap(X, 3).loadings, EXPECTED.bootstrap(CODES, 3).loadings)


def test_intervals_are_labels_too(tmp_path):
    X = named(blocks(300, [4], [0.7])).apply(lambda c: pd.qcut(c, 12))
    ls.save(ls.FactorAnalysis(1).fit(ls.polychoric(X)), tmp_path / "m.npz")
    codes = X.apply(lambda c: c.cat.codes)
    expected = ls.FactorAnalysis(1).fit(ls.polychoric(codes, ordinal=list(X)))
    assert_allclose(ls.load(tmp_path / "m.npz").transform(X), expected.transform(codes))


def test_a_model_that_was_saved_without_labels_says_that_it_goes_by_position():
    old = without_category_labels(ls.FactorAnalysis(1).fit(ls.polychoric(CODES)))
    with pytest.warns(ls.DataWarning, match="saved without the labels"):
        assert_allclose(old.transform(ANSWERS), old.transform(CODES))


def test_chunks_of_text_are_scored_by_label():
    scores = MODEL.transform(ls.Chunks([OTHERS["text"][:50], OTHERS["reordered"][50:]]))
    assert_allclose(np.concatenate(list(scores)), EXPECTED.transform(CODES))


def test_a_measurement_in_few_rows_is_not_ordinal():
    X = CODES.assign(height=np.nan, age=np.nan, percent=25 * CODES.v0, item=np.nan)
    rows = CODES.dropna().index[:8]
    X.loc[rows, "height"] = [172.5, 181.0, 165.2, 158.9, 190.1, 175.5, 169.0, 177.7]
    X.loc[rows, "age"] = [23, 61, 35, 47, 23, 52, 29, 70]
    X.loc[rows, "item"] = [1, 2, 3, 4, 5, 2, 3, 4]
    for name, ordinal in {"height": False, "age": False, "percent": True, "item": True}.items():
        assert_array_equal(ls.polychoric(X[["v1", name]]).categories[1] is not None, ordinal)
