"""Sparse principal components."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from loadstone._common import messages
from loadstone._common import schema as rule
from loadstone._common.checks import Floats, check_count, check_number, require_at_most
from loadstone._data.moments import Moments
from loadstone._data.reading import expand, require_counts
from loadstone._data.table import Table, name_columns
from loadstone._exploratory.rotation import by_size
from loadstone._models import imputation
from loadstone._models.linear_map import LinearScores, correlations
from loadstone._models.penalty import Penalised
from loadstone._models.projection.axes import is_graded, principal_axes, signs_of_largest
from loadstone._models.scaled_data import (
    Sample,
    solver_options,
)


class SparsePCA(Penalised, LinearScores):
    """Components that use few features each.

    As in scikit-learn, it lowers |X - U V|^2 / 2 + alpha |V|_1 over scores U with columns of at
    most unit length. It needs only the covariance for that.

    Parameters
    ----------
    n_components : int, "auto" or None, default "auto"
        "auto" is the number of factors that `FactorAnalysis` takes. None is as many as there are
        features, or
        rows if those are fewer.
    alpha : float, optional
        By default, the one along a path whose set of loadings has the lowest BIC.
    l1_ratio : float, default 1
        Less than 1 is an elastic net, whose squares are in units of the columns' mean variance.
    ridge_alpha : float, default 0.01
        The ridge of the regression on the components that `transform` is.
    tol : float, default 1e-8
        The fit stops when the objective falls by less than this share in a step.
    max_iter : int, default 5000
    random_state : int, RandomState, Generator or None, default 0

    Attributes
    ----------
    components_, mean_, error_, n_components_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn: components have unit length, and `error_` is the objective at each step.
    loadings_ : array of shape (p, q)
        V, for standardised features and scores.
    alpha_, path_
        As for `SparseFactorAnalysis`.
    converged_ : bool

    Examples
    --------
    >>> import loadstone as ls
    >>> truth = [[3, 3, 3, 0, 0, 0], [0, 0, 0, 2, 2, 2]]
    >>> X = ls.FactorAnalysis.from_parameters(truth, [1] * 6).sample(900)
    >>> ls.SparsePCA(2).fit(X).components_.round(1)
    array([[0.6, 0.6, 0.6, 0. , 0. , 0. ],
           [0. , 0. , 0. , 0.6, 0.6, 0.6]])
    """

    _SAVED: ClassVar = {
        "components_": rule.array("qp"),
        "mean_": rule.array("p"),
        "error_": rule.each(rule.number),
        "_lengths": rule.array("q", least=0),
        "_noise": rule.amount,
    }

    def __init__(
        self,
        n_components: int | Literal["auto"] | None = "auto",
        *,
        alpha: float | None = None,
        l1_ratio: float = 1.0,
        ridge_alpha: float = 0.01,
        tol: float = 1e-8,
        max_iter: int = 5000,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.ridge_alpha = ridge_alpha
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike | Moments, y: Any = None, sample_weight: Any = None) -> Self:
        """Fits to rows, or to `Moments`. Of rows with holes it takes the likeliest moments."""
        check_count("n_components", self.n_components, also=["auto", None])
        check_number("ridge_alpha", self.ridge_alpha, 0)
        self._check_penalty()
        with self._drafting() as draft:
            data = draft._open_for_fit(X, sample_weight)
            sample = Sample(
                data,
                "common",
                4 * (self.n_components if isinstance(self.n_components, int) else 64),
            )
            if sample.has_holes and not isinstance(data, Moments):
                sample = Sample(Moments._through_holes(data), "common", 0)
            draft._fit(sample)
        return self

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The row that each row of scores stands for."""
        self._require_fit()
        return expand(X, self.components_, self.mean_)

    def _fit(self, sample: Sample) -> None:
        most_rows, sample = sample.n_counted, sample.without_constants()
        n, p, varying = sample.n, sample.p, int(np.count_nonzero(sample.scale))
        require_counts(n)
        count = self.n_components or min(p, most_rows)
        if isinstance(count, str):
            count = sample.count_factors(self.random_state)[0]
        require_at_most(count, p, "feature(s) of X")
        unit = float(np.sqrt(n) / sample.scale.max())
        alpha = None if self.alpha is None else self.alpha / unit
        result = sample.native.fit_lasso(
            min(count, varying), alpha, self.l1_ratio, None, solver_options(self, 1)
        )
        loadings = result["parameters"][1].T
        if (found := loadings.shape[1]) < min(count, varying) and is_graded(sample):
            _refuse_lost_axis(sample, found, (alpha or 0) * self.l1_ratio, solver_options(self))
        loadings = np.pad(loadings, [(0, 0), (0, count - loadings.shape[1])])
        loadings = loadings[:, by_size(loadings)[0]]
        loadings = loadings * signs_of_largest(loadings) + 0
        self._lengths = np.linalg.norm(loadings, axis=0)
        self.components_ = (loadings / np.where(self._lengths > 0, self._lengths, 1)).T.copy()
        self.mean_, self.n_components_, self._n_samples = sample.mean, count, n
        self.loadings_ = correlations(loadings, sample.variance)
        self.error_ = [-(unit**2) * value for value in result["log_likelihoods"]]
        self._noise = max(
            2 * self.error_[-1] / (n * max(varying - count, 1)),
            1e-9 * float(sample.variance.mean()),
        )
        self._record_path(result, unit)
        messages.report_constant_columns(sample.variance, sample.names)
        self._report_if_empty(self.components_)
        self._record_stop(result["stop"], len(self.error_), self.max_iter)

    def _linear_map(self) -> tuple[Floats, Floats]:
        gram = self.components_ @ self.components_.T + self.ridge_alpha * np.eye(self.n_components_)
        return self.mean_, np.linalg.pinv(gram, hermitian=True) @ self.components_

    def _completed(self, table: Table) -> Floats:
        factors, noise = (
            self.components_ * self._lengths[:, None],
            np.full(len(self.mean_), self._noise),
        )
        return imputation.impute(table, imputation.as_gaussian(self.mean_, factors, noise), False)[
            0
        ]

    def _describe(self) -> tuple[str, dict[str, Floats]]:
        columns = {
            "variance": self._lengths**2,
            "features": np.count_nonzero(self.components_, axis=1),
        }
        return f"Sparse principal components (alpha {self.alpha_:.3g})", columns

    def _plots(self) -> list[str]:
        return ["loadings", *self._path_plots()]


def _refuse_lost_axis(sample: Sample, found: int, penalty: float, options: dict[str, Any]) -> None:
    """The lasso works on the covariance, and can miss a faint axis that it should keep."""
    if principal_axes(sample, found + 1, options).values[found] > penalty**2:
        widest = name_columns(sample.names, [int(sample.variance.argmax())])
        raise ValueError(
            f"After {found} component(s), the variance of X is too small beside that of {widest} "
            f"for SparsePCA to resolve. Give the columns like scales, or set n_components={found}."
        )
