"""The estimators of two or more tables."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import cross_decomposition

import loadstone as ls
from datasets import SAVED_HOLES, SAVED_ROWS
from specs import TRANSFORMS, Benchmark, Spec, dense_score, names, width


class TwoViews(Spec):
    """The last two columns are y. Lazy rows and sparse ones go in whole, with `views=`."""

    def refit(self, model, X, weights=None):
        if _is_joint(X):
            return model.set_params(views=(width(X) - 2, 2)).fit(X, sample_weight=weights)
        model.set_params(views=None)
        return model.fit(self.features(X), _columns(X, slice(-2, None)), sample_weight=weights)

    def features(self, X):
        return X if _is_joint(X) else _columns(X, slice(-2))

    def means(self, model):
        return model.inverse_transform(np.zeros((1, model.n_components_)))[0]


def _is_joint(X):
    is_dask = type(X).__module__.startswith("dask")  # Dask is slow to import
    return isinstance(X, ls.Chunks | ls.Moments) or is_dask or sparse.issparse(X)


def _columns(X, part):
    if isinstance(X, list):
        return [row[part] for row in X]
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, part]
    return X[:, part] if len(X.shape) == 2 else X


def _mean_correlation(model, X, y):
    scores = model.transform(X.toarray() if sparse.issparse(X) else X, y)
    pairs = zip(*(np.asarray(view).T for view in scores), strict=True)
    return float(np.mean([np.corrcoef(pair)[0, 1] for pair in pairs]))


def _cca_benchmarks(p, q):
    q = min(q, 8)
    peers = {"scikit-learn": cross_decomposition.CCA(q)}
    yield Benchmark(ls.CCA(q, ridge=0.1 * (p > 1000)), peers, _mean_correlation, targets=max(2, q))


def _pls_benchmarks(p, q):
    q = min(q, 8)
    peers = {"scikit-learn": cross_decomposition.PLSRegression(q)}
    yield Benchmark(ls.PLS(q), peers, dense_score, targets=max(2, q))


_METHODS = TRANSFORMS | names("fit summary inverse_transform predict score")
_PLOTS = names("spectrum loadings loading_plot")

CANONICAL = TwoViews(
    ls.CCA,
    ls.CCA,
    methods=_METHODS | names("posterior log_likelihood"),
    settings=names("n_components ridge views"),
    plots=_PLOTS,
    holes="moments",
    iterates=False,
    holds_full_covariance=True,
    checked=[ls.CCA(1)],
    saved={"cca": lambda: ls.CCA(2).fit(SAVED_ROWS, (SAVED_ROWS**2).iloc[:, :3])},
    benchmarks=_cca_benchmarks,
)

LEAST_SQUARES = TwoViews(
    ls.PLS,
    ls.PLS,
    methods=_METHODS,
    settings=names("n_components mode scale views"),
    plots=_PLOTS,
    holes="moments",
    iterates=False,
    names_dependence=False,
    checked=[ls.PLS(1), ls.PLS(1, mode="probabilistic")],
    saved={"pls": lambda: ls.PLS(2).fit(SAVED_HOLES, SAVED_ROWS.v0**2)},
    benchmarks=_pls_benchmarks,
)

SPECS = [
    CANONICAL,
    LEAST_SQUARES,
    LEAST_SQUARES.variant(
        "supervised", lambda q: ls.PLS(q, mode="probabilistic"), holes="likelihood", iterates=True
    ),
]
