"""Every estimator behind one interface, for the tests that all must pass."""

import pickle
import warnings
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

import loadstone as ls
from datasets import for_any_model

ROW_METHODS = ("transform", "predict", "predict_proba", "score_samples", "impute", "denoise")


@dataclass(frozen=True)
class Kind:
    """An estimator, and what docs/models.md says of it. It takes one table, whatever it needs."""

    name: str
    make: Callable  # from the number of factors
    free_of: str = "units"  # and of offsets; or "offsets" alone, or "nothing"
    holes: str = "likelihood"  # or "moments", or "refused"
    names_dependence: bool = True
    precision: float = 1e-8  # of scores, between two fits that differ only by rounding

    def __str__(self):
        return self.name

    def fit(self, X, weights=None, q=2, **settings):
        return self.refit(self.make(q).set_params(**settings), X, weights)

    def refit(self, model, X, weights=None):
        return model.fit(X, sample_weight=weights)

    def features(self, X):
        """The part of the table that a fitted model scores."""
        return X

    def scores(self, model, X):
        """Numbers for each row that have no units, if the model has none."""
        return _read(model.transform(self.features(X)))

    def outputs(self, model, X):
        """The results of every per-row method."""
        methods = [name for name in ROW_METHODS if hasattr(model, name)]
        return {name: _read(getattr(model, name)(self.features(X))) for name in methods}

    def loadings(self, model):
        """Standardised, with a row for each feature."""
        return model.loadings_

    def means(self, model):
        return getattr(model, "model_", model).mean_

    @cache  # noqa: B019
    def fitted(self):
        """To `for_any_model()`. It is shared, so it must not be changed."""
        return self.fit(for_any_model())

    def briefly(self):
        """Settings that cut a slow fit short."""
        return {"max_iter": 20} if self.has("max_iter") else {}

    def has(self, attribute):
        return hasattr(self.make(2), attribute)


class Clusters(Kind):
    """Components have no order, so they are put in that of their first means."""

    def scores(self, model, X):
        return _read(model.predict_proba(X))[:, np.argsort(model.means_[:, 0])]

    def loadings(self, model):
        """Each component's squared loadings, and the distance of its mean from the whole's."""
        order, common = np.argsort(model.means_[:, 0]), np.square(model.components_).sum(axis=1)
        variances = np.where(model.noise_variance_ > 0, common + model.noise_variance_, np.inf)
        shifts = (model.means_ - model.weights_ @ model.means_) / np.sqrt(variances)
        shares = (common / variances)[order] if hasattr(model, "n_factors") else []
        return np.vstack([shifts[order], *shares]).T

    def means(self, model):
        return model.weights_ @ model.means_


class Imputer(Kind):
    def scores(self, model, X):
        return _read(model.model_.transform(X))

    def loadings(self, model):
        return model.model_.loadings_


class TwoViews(Kind):
    """The last two columns are y. Lazy rows and sparse ones go in whole, with `views=`."""

    def refit(self, model, X, weights=None):
        if _is_joint(X):
            return model.set_params(views=(_width(X) - 2, 2)).fit(X, sample_weight=weights)
        model.set_params(views=None)
        return model.fit(self.features(X), _columns(X, slice(-2, None)), sample_weight=weights)

    def features(self, X):
        return X if _is_joint(X) else _columns(X, slice(-2))

    def means(self, model):
        return model.inverse_transform(np.zeros((1, model.n_components_)))[0]


class Structure(Kind):
    """Its syntax is an exploratory model of all the columns: factor k skips the first k."""

    def refit(self, model, X, weights=None):
        names = list(getattr(X, "columns", [f"x{j}" for j in range(_width(X))]))
        lines = range(model.syntax.count("=~"))
        syntax = "\n".join(f"f{k} =~ " + " + ".join(names[k:] or names) for k in lines)
        return model.set_params(syntax=syntax).fit(X, sample_weight=weights)

    def loadings(self, model):
        paths = model.parameters_.query("op == '=~'").pivot(index="rhs", columns="lhs")
        return paths.std_all.loc[model.feature_names_in_].fillna(0).to_numpy()

    def means(self, model):
        intercepts = model.parameters_.query("op == '~1'").set_index("lhs").est
        return intercepts[model.feature_names_in_].to_numpy()


def _is_joint(X):
    return isinstance(X, ls.Chunks | ls.Moments) or hasattr(X, "dask") or hasattr(X, "nnz")


def _width(X):
    X = getattr(X, "covariance", X)
    return np.shape(next(iter(X)) if isinstance(X, ls.Chunks) else X)[-1]


def _read(result):
    result = result.read() if isinstance(result, ls.Chunks) else result
    return result.toarray() if hasattr(result, "nnz") else np.asarray(result)


def _columns(X, part):
    if isinstance(X, list):
        return [row[part] for row in X]
    return X.iloc[:, part] if hasattr(X, "iloc") else X[:, part] if len(X.shape) == 2 else X


def _structure(q):
    syntax = "\n".join(f"f{k} =~ x0 + x1" for k in range(q))
    return ls.SEM(syntax, std_lv=True, orthogonal=True)


_SCALED = {"free_of": "offsets", "names_dependence": False}

KINDS = [
    Kind("FactorAnalysis", ls.FactorAnalysis),
    Kind("BayesianFactorAnalysis", lambda q: ls.BayesianFactorAnalysis(q, tol=1e-9)),
    Kind("SparseFactorAnalysis", ls.SparseFactorAnalysis),
    Imputer("FactorImputer", ls.FactorImputer),
    Clusters("MixtureOfFactorAnalyzers", lambda q: ls.MixtureOfFactorAnalyzers(2, q, tol=1e-4)),
    Clusters("GaussianMixture", lambda q: ls.GaussianMixture(q, tol=1e-6)),
    Kind("PCA", lambda q: ls.PCA(q, tol=1e-10), **_SCALED),
    Kind("SparsePCA", ls.SparsePCA, holes="moments", **_SCALED),
    Kind("ICA", lambda q: ls.ICA(q, tol=1e-14), holes="refused", names_dependence=False),
    TwoViews("CCA", ls.CCA, holes="moments"),
    TwoViews("PLS", ls.PLS, holes="moments", names_dependence=False),
    Kind("CorrespondenceAnalysis", ls.CorrespondenceAnalysis, "nothing", "refused", False),
    Structure("SEM", _structure),
]

# Settings that take another road through the code.
VARIANTS = [
    Kind("minres", lambda q: ls.FactorAnalysis(q, method="minres"), holes="moments"),
    Kind(
        "spike",
        lambda q: ls.BayesianFactorAnalysis(q, prior="spike_and_slab", tol=1e-9),
        precision=1e-4,
    ),
    Clusters("tied", lambda q: ls.GaussianMixture(q, covariance_type="tied", tol=1e-6)),
    Kind("isotropic", lambda q: ls.BayesianFactorAnalysis(q, noise="isotropic"), **_SCALED),
    Kind("whitened", lambda q: ls.PCA(q, whiten=True, tol=1e-10), **_SCALED),
    TwoViews("supervised", lambda q: ls.PLS(q, mode="probabilistic"), names_dependence=False),
]


def for_kinds(condition=lambda kind: True, among=(*KINDS, *VARIANTS)):
    return pytest.mark.parametrize("kind", list(filter(condition, among)), ids=str)


for_every_kind = for_kinds()
for_every_class = for_kinds(among=KINDS)

# The two that take callbacks, warm starts and mini-batches.
for_iterated_models = pytest.mark.parametrize(
    "make",
    [lambda: ls.FactorAnalysis(2), lambda: ls.MixtureOfFactorAnalyzers(2, 2, tol=1e-4)],
    ids=["FactorAnalysis", "Mixture"],
)


@contextmanager
def messages():
    """Gives a list, which at the end holds the text of each warning."""
    texts = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield texts
    texts += [f"{own.category.__name__}: {own.message}" for own in caught]
    assert not [own for own in texts if own.startswith("RuntimeWarning")]


def state(model):
    """All that the model has learnt, as bytes."""
    settings = model.get_params(deep=False)
    return pickle.dumps({name: own for name, own in vars(model).items() if name not in settings})
