"""Summaries and plots."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import ArrowStyle

import loadstone as ls
from datasets import named, random_mixture, real, simulate, structure, two_factors
from saved_models import fitted

OF_OTHER_MODELS = ("means", "path", "spectrum")  # their reports draw them


def test_a_summary_holds_the_models_numbers_under_its_labels():
    model = ls.FactorAnalysis(5, rotation="oblimin").fit(real("bfi"))
    summary = model.summary()
    np.testing.assert_array_equal(summary.loadings.loc["N1"][:5], model.loadings_[15])
    assert summary.factors.loc["variance"].sum() == pytest.approx(model.communalities_.sum())
    assert summary.fit_indices.value["df"] == 185
    assert summary.factor_correlation.shape == (5, 5) and not summary.notes
    assert "normalize=False" in repr(summary)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_summary_flags_what_is_wrong():
    notes = " ".join(ls.FactorAnalysis(6).fit(two_factors()).summary().notes)
    assert "not identified" in notes and "Weak" in notes and "no degrees of freedom" in notes
    assert "Heywood case" in repr(ls.FactorAnalysis(5).fit(real("diabetes")).summary())


def test_a_mixture_has_a_summary():
    X = random_mixture(3, 6, 1, spread=3).sample(300)[0]
    model = ls.MixtureOfFactorAnalyzers(3, 1).fit(X)
    assert model.summary().components.rows.sum() == pytest.approx(300)
    assert model.summary().fit_indices.value["bic"] == pytest.approx(model.bic(X))
    assert "K = 3" in repr(random_mixture(3, 6, 0).summary())


def test_a_column_name_stays_text_in_a_notebook():
    X = named(two_factors()).assign(**{"<script>": 1})
    with pytest.warns(ls.DataWarning):
        page = ls.FactorAnalysis(2).fit(X).summary()._repr_html_()
    assert "<script>" not in page and page.count("&lt;script&gt;") == 2


@pytest.mark.parametrize(("p", "q"), [(5, 1), (5, 2), (500, 6)])
@pytest.mark.parametrize("name", [name for name in ls.plot.__all__ if name not in OF_OTHER_MODELS])
@pytest.mark.filterwarnings("ignore::loadstone.HeywoodWarning")
def test_a_plot_draws_on_its_axes_with_few_labels(name, p, q):
    X = named(simulate(600, p, q)).rename(columns={"v0": r"$\cost$"})
    model = ls.FactorAnalysis(q, rotation="oblimin").fit(X)
    arguments = (
        [X]
        if name == "scree"
        else [model, X]
        if name in ("scores", "biplot", "residuals")
        else [model]
    )
    ax = Figure().subplots()
    assert getattr(ls.plot, name)(*arguments, ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.has_data()
    assert len(ax.texts) <= 90 and len(ax.get_yticklabels()) <= 30


@pytest.mark.parametrize(
    "kind",
    [
        "pca",
        "bayes",
        "sparse factors",
        "sparse pca",
        "cca",
        "pls",
        "categories",
        "ica",
        "gaussians",
    ],
)
def test_each_relative_has_a_report_with_plots(kind, tmp_path):
    ls.report(fitted(kind), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "年齢" in page
    assert "<img" in page


def diagram_of(model, **settings):
    """The numbers on the arrows with two heads, and the title."""
    ax = ls.plot.path_diagram(model, ax=Figure().subplots(), **settings)
    styles = [
        type(text.arrow_patch.get_arrowstyle()) if hasattr(text, "arrow_patch") else None
        for text in ax.texts
    ]
    arcs = [i for i, style in enumerate(styles) if style is ArrowStyle.CurveFilledAB]
    return sorted(ax.texts[i + 1].get_text() for i in arcs), ax.get_title()


@pytest.mark.parametrize("name", ["democracy", "three factors", "MIMIC", "paths", "strong"])
def test_a_structural_diagram_shows_every_covariance(name):
    model = structure(name)[0]
    covariances = model.parameters_.query("op == '~~' and lhs != rhs and group == 1")
    numbers, title = diagram_of(model)
    assert numbers == sorted(f"{value:.2f}" for value in covariances.std_all)
    assert "covariances" not in title


def test_a_diagram_says_what_it_leaves_out():
    numbers, title = diagram_of(structure("democracy")[0], cutoff=0.3)
    assert len(numbers) == 2 and "4 of 6 covariances (4 under 0.3)" in title
    assert "the first of 2" in diagram_of(structure("strong")[0])[1]
    X = np.random.default_rng(0).normal(size=(300, 41)) @ np.r_[np.eye(40), np.ones((1, 40))]
    syntax = "f =~ " + " + ".join(f"x{j}" for j in range(40)) + "; x38 ~~ x39"
    numbers, title = diagram_of(ls.SEM(syntax).fit(X))
    assert len(numbers) == 1 and "4 of 40 indicators, 4 of 40 paths, variances" in title
    factors = ls.FactorAnalysis(5, rotation="oblimin").fit(real("bfi"))
    assert "correlations under 0.3" in diagram_of(factors)[1]
