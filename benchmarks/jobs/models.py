"""Each estimator, its peers, and how a fit is judged. A new estimator joins by an entry here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import cross_decomposition, decomposition, mixture
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import loadstone as ls
from jobs.inputs import Input, Kind


@dataclass(frozen=True)
class Model:
    ours: Any
    peers: dict[str, Any] = field(default_factory=dict)
    quality: Callable[..., float] | None = None  # of a fitted model, and the arguments of `fit`
    kind: Kind = "factors"
    targets: int = 0  # this many of the last columns are y
    variant: str = ""
    is_matched: bool = True  # whether the peers fit a model of the same kind

    @property
    def name(self) -> str:
        return type(self.ours).__name__ + self.variant


def factor_likelihood(model: Any, X: Any) -> float:
    # One scorer for all: scikit-learn's own forms a p x p matrix.
    parameters = model.components_, model.noise_variance_, model.mean_
    return ls.FactorAnalysis.from_parameters(*parameters).score(
        X if sparse.issparse(X) else np.asarray(X)
    )


def _score(model: Any, X: Any, *y: Any) -> float:
    return model.score(X.toarray() if sparse.issparse(X) else X, *y)


def _mean_correlation(model: Any, X: Any, y: Any) -> float:
    scores = model.transform(X.toarray() if sparse.issparse(X) else X, y)
    pairs = zip(*(np.asarray(own).T for own in scores), strict=True)
    return float(np.mean([np.corrcoef(pair)[0, 1] for pair in pairs]))


def _contrast(model: Any, X: Any) -> float:
    """FastICA's: how far the sources' mean log cosh is from a Gaussian's."""
    sources = np.asarray(model.transform(X), float)
    means = (np.logaddexp(sources, -sources) - np.log(2)).mean(axis=0)
    return float(np.square(means - 0.374567).sum())


def models_for(given: Input) -> Iterator[Model]:
    p, q, few = given.p, given.q, min(given.q, 8)
    plain = {"scikit-learn": decomposition.FactorAnalysis(q)}
    yield Model(ls.FactorAnalysis(q), plain, factor_likelihood)
    yield Model(ls.FactorAnalysis(q), kind="holes", quality=_score, variant=" with holes")
    yield Model(ls.FactorImputer(q), {"scikit-learn": IterativeImputer()}, kind="holes")
    # Python has no peer for these two, so they stand beside plain factor analysis.
    yield Model(ls.BayesianFactorAnalysis(q), plain, factor_likelihood, is_matched=False)
    yield Model(ls.SparseFactorAnalysis(q), plain, factor_likelihood, is_matched=False)

    form = "full" if p < 1000 else "diag"
    gaussians = {"scikit-learn": mixture.GaussianMixture(5, covariance_type=form, random_state=0)}
    yield Model(ls.MixtureOfFactorAnalyzers(5, few), gaussians, _score, "clusters")
    yield Model(ls.GaussianMixture(5, covariance_type=form), gaussians, _score, "clusters")

    yield Model(
        ls.PCA(q),
        {"scikit-learn": decomposition.PCA(q, random_state=0)},
        lambda model, X: model.explained_variance_ratio_.sum(),
    )
    yield Model(
        ls.SparsePCA(q, alpha=1),
        {"scikit-learn": decomposition.SparsePCA(q, alpha=1, method="cd", random_state=0)},
        lambda model, X: -model.error_[-1] / X.shape[0],
    )
    fast = decomposition.FastICA(q, whiten_solver="eigh" if p < 1000 else "svd", random_state=0)
    yield Model(ls.ICA(q), {"scikit-learn": fast}, _contrast, "sources")
    targets = max(2, few)
    canonical = {"scikit-learn": cross_decomposition.CCA(few)}
    yield Model(ls.CCA(few, ridge=0.1 * (p > 1000)), canonical, _mean_correlation, targets=targets)
    regression = {"scikit-learn": cross_decomposition.PLSRegression(few)}
    yield Model(ls.PLS(few), regression, _score, targets=targets)
    yield Model(
        ls.CorrespondenceAnalysis(q),
        {"prince": __import__("prince").CA(q, random_state=0)} if find_spec("prince") else {},
        lambda model, X: np.sum(model.eigenvalues_),
        "counts",
    )
