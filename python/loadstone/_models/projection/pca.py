"""Principal components."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from loadstone._common import messages
from loadstone._common import schema as rule
from loadstone._common.checks import (
    Floats,
    check_choice,
    check_count,
    check_flag,
    check_number,
    require_at_most,
)
from loadstone._data.labels import feature_names
from loadstone._data.moments import Moments
from loadstone._data.reading import expand, require_counts
from loadstone._data.table import Table
from loadstone._exploratory.rotation import Rotation, as_rotation, rotate
from loadstone._export.onnx import Graph, mixture_outputs
from loadstone._models import imputation
from loadstone._models.gaussian import GaussianFactors, Parameters
from loadstone._models.linear_map import LinearScores, check_solver_settings, correlations
from loadstone._models.projection import faint
from loadstone._models.projection.axes import Axes, is_graded, principal_axes, signs_of_largest
from loadstone._models.projection.density import MOST_RATIO, MOST_RATIO_FOR_HOLES, AxisGaussian
from loadstone._models.scaled_data import (
    Sample,
    solver_options,
)

_RANDOMIZED_STEPS = 4
# Where no noise is left, holes are filled as if it had this share of the least variance.
_LEAST_NOISE = 1e-9
# The core's EM keeps the noise at this share of the columns' mean variance, or more.
_LEAST_FITTED_NOISE = 1e-8


class PCA(LinearScores, GaussianFactors):
    """Principal component analysis, and the probabilistic model that goes with it.

    Results do not depend on the columns' offsets. They do depend on their units.

    The likelihood needs some variance in every direction. Where the components leave none, as all
    those of a table with fewer rows than columns do, `score_samples`, `score`, `aic`, `bic` and
    `get_precision` raise a ValueError.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default None
        A number; a share of the variance to explain; the number with the highest evidence (Minka
        2000); or all.
    whiten : bool, default False
        Whether scores have unit variance.
    center : bool, default True
        False decomposes X as it is, as `TruncatedSVD` does for latent semantic indexing.
    rotation : str or Rotation, optional
        It turns `loadings_` and the scores, which then have unit variance, but not `components_`.
    svd_solver : {"auto", "full", "randomized"}, default "auto"
        "auto" iterates to `tol` where that is quicker than a whole decomposition. "randomized"
        stops after four passes.
    tol : float, default 1e-6
        Of each axis's residual, beside its variance. With missing cells, EM stops when the
        log-likelihood per row can rise by less than a hundredth of this.
    max_iter : int, default 1000
    random_state : int, RandomState, Generator or None, default 0

    Attributes
    ----------
    components_, explained_variance_, explained_variance_ratio_, singular_values_, mean_,
    noise_variance_, n_components_, n_samples_, n_features_in_, feature_names_in_
        As in scikit-learn.
    loadings_ : array of shape (p, q)
        The correlations of features with components; after a rotation, the pattern.
    rotation_matrix_, factor_correlation_ : arrays of shape (q, q)
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import loadstone as ls
    >>> from sklearn.datasets import load_iris
    >>> ls.PCA(0.95).fit(load_iris().data + 1e9).explained_variance_ratio_.round(3)
    array([0.925, 0.053])
    """

    rotation_matrix_: Floats
    factor_correlation_: Floats
    _constant: Sequence[int] = ()  # the columns that the likelihood leaves out
    _exact_noise: float | None = None  # `_noise` with no floor; older files lack it
    _SAVED: ClassVar = {
        "components_": rule.array("qp"),
        "mean_": rule.array("p"),
        **dict.fromkeys(["explained_variance_", "singular_values_"], rule.array("q", least=0)),
        **dict.fromkeys(["explained_variance_ratio_", "_values"], rule.array("q", least=0)),
        **dict.fromkeys(["rotation_matrix_", "factor_correlation_"], rule.array("qq")),
        **dict.fromkeys(["noise_variance_", "_noise"], rule.amount),
        "_exact_noise": rule.maybe(rule.amount),
        "_whitens": rule.flag,
        "_constant": rule.each(rule.position("p")),
    }

    def __init__(
        self,
        n_components: int | float | Literal["mle"] | None = None,
        *,
        whiten: bool = False,
        center: bool = True,
        rotation: str | Rotation | None = None,
        svd_solver: Literal["auto", "full", "randomized"] = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.center = center
        self.rotation = rotation
        self.svd_solver = svd_solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike | Moments, y: Any = None, sample_weight: Any = None) -> Self:
        """Fits to rows, or to `Moments`. With missing cells it is probabilistic PCA, by EM."""
        self._check_settings()
        with self._drafting() as draft:
            data = draft._open_for_fit(X, sample_weight)
            width = int(self.n_components) + 2 if isinstance(self.n_components, Integral) else 32
            draft._fit(Sample(data, "common" if self.center else "uncentred", width))
        return self

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The row that each row of scores stands for."""
        self._require_fit()
        patterns = self.components_
        if self._whitens:
            patterns = self.rotation_matrix_.T * np.sqrt(self._values) @ patterns
        return expand(X, patterns, self.mean_)

    def get_precision(self) -> Floats:
        """The inverse of the covariance, with zeros for constant columns."""
        self._require_square_matrix()
        self._require_density()
        graded = self._graded_gaussian()
        return graded.precision() if graded else super().get_precision()

    @property
    def n_samples_(self) -> float:
        return int(self._n_samples) if float(self._n_samples).is_integer() else self._n_samples

    def _check_settings(self) -> None:
        if isinstance(self.n_components, Real) and not isinstance(self.n_components, Integral):
            check_number("n_components", self.n_components, 1e-9, below=1)
        else:
            check_count("n_components", self.n_components, also=["mle", None])
        for name in ("whiten", "center"):
            check_flag(name, getattr(self, name))
        if self.rotation is not None:
            as_rotation(self.rotation)
        check_choice("svd_solver", self.svd_solver, ["auto", "full", "randomized"])
        check_solver_settings(self)

    def _fit(self, sample: Sample) -> None:
        n, p, rank = sample.n, sample.p, min(sample.p, sample.n_counted)
        require_counts(n)
        if sample.has_holes and not self.center:
            raise ValueError("X contains NaN, which center=False has no model of.")
        found = self._decompose(sample, rank)
        axes, unbiased = found.axes, n / (n - 1) if self.center else 1.0
        q, total = len(axes.values), found.total
        self.components_ = np.ascontiguousarray((axes.vectors * signs_of_largest(axes.vectors)).T)
        self.mean_, self.n_components_, self._n_samples = found.mean, q, n
        self.singular_values_, self._values = np.sqrt(n * axes.values), unbiased * axes.values
        self.explained_variance_ = self._values
        if not self.center:
            self.explained_variance_ = _variances_about_mean(sample, axes)
            total = float(sample.variance.sum()) or 1.0
        self.explained_variance_ratio_ = self.explained_variance_ / (unbiased * total)

        left = unbiased * found.left
        self.noise_variance_ = float(left / (rank - q)) if q < rank else 0.0
        self._constant = np.flatnonzero(sample.variance == 0).tolist() if self.center else []
        # The likelihood spreads what is left over all other directions, however few the rows.
        varying = p - len(self._constant)
        noise = left / (varying - q) if q < varying else self._values[varying - 1]
        self._exact_noise, self._noise = float(noise), float(max(noise, self._least_noise()))

        self.loadings_ = correlations(self.components_.T * np.sqrt(axes.values), found.squares)
        self.rotation_matrix_, self.factor_correlation_ = np.eye(q), np.eye(q)
        self._whitens = self.whiten or self.rotation is not None
        if self.rotation is not None:
            rotated = rotate(self.loadings_, self.rotation, feature_names=feature_names(self))
            self.loadings_, self.rotation_matrix_ = rotated.loadings, rotated.rotation_matrix
            self.factor_correlation_ = rotated.factor_correlation
        if self.center:
            messages.report_constant_columns(sample.variance, sample.names)
        self.n_iter_, self.converged_ = axes.iterations, axes.stop == "converged"
        if self.svd_solver != "randomized" or sample.has_holes:
            messages.report_stop(axes.stop, self.max_iter)

    def _decompose(self, sample: Sample, rank: int) -> "_Decomposition":
        axes = None
        if isinstance(self.n_components, Integral):
            require_at_most(count := int(self.n_components), sample.p, "feature(s) of X")
            require_at_most(count, rank, "rows of X")
        else:
            axes = self._chosen_axes(sample, rank)
            count = len(axes.values)
        # With all components but one the model is any Gaussian, so given rows enough, the moments
        # have the answer.
        varying = np.count_nonzero(sample.variance)
        if sample.has_holes and count < varying - (sample.n_counted > sample.p):
            options = solver_options(self, horizon=1000) | {"tol": self.tol / 100}
            found = _by_likelihood(sample.without_constants(), count, options)
            # EM's floor can lie above real variances, if columns differ enough in scale.
            if found.left or not (is_graded(sample) and sample.n_counted > sample.p):
                return found
        return _from_axes(sample, axes or self._axes(sample, count))

    def _axes(self, sample: Sample, count: int) -> Axes:
        options = solver_options(self)
        if self.svd_solver == "randomized":
            options["max_iter"] = min(self.max_iter, _RANDOMIZED_STEPS)
        return principal_axes(
            sample, count, options, whole=self.svd_solver == "full", needs_rest=True
        )

    def _chosen_axes(self, sample: Sample, rank: int) -> Axes:
        """All, or as many as the evidence or a share of the variance asks for."""
        if sample.has_holes and sample.n_counted <= sample.p:
            raise ValueError("With missing cells and so few rows, n_components must be a number.")
        if self.n_components is None:
            return self._axes(sample, rank)
        if self.n_components == "mle":
            if sample.n_counted <= sample.p:
                raise ValueError('n_components="mle" needs more rows than features.')
            axes = self._axes(sample, rank)
            values = axes.values[: np.count_nonzero(sample.variance) if self.center else rank]
            return axes.leading(most_evident_rank(values, sample.n))
        share = float(self.n_components)
        axes = self._axes(sample, 16 if rank > 200 and not sample.has_holes else rank)
        while len(axes.values) < rank and axes.values.sum() <= share * sample.p:
            axes = self._axes(sample, min(4 * len(axes.values), rank))
        total = axes.values.sum() if len(axes.values) == rank else sample.p
        return axes.leading(
            int(np.searchsorted(np.cumsum(axes.values), share * total, "right")) + 1
        )

    def _linear_map(self) -> tuple[Floats, Floats]:
        if not self._whitens:
            return self.mean_, self.components_
        # A direction with no variance scores zero.
        lengths = np.sqrt(np.where(self._values > 0, self._values, np.inf))
        return self.mean_, np.linalg.solve(
            self.rotation_matrix_, self.components_ / lengths[:, None]
        )

    def _parameters(self) -> Parameters:
        lengths = np.sqrt(np.maximum(self._values - self._noise, 0))
        components, noise = (
            self.components_ * lengths[:, None],
            np.full(len(self.mean_), self._noise),
        )
        if self._constant:
            components[:, self._constant] = noise[self._constant] = 0
        return self.mean_, components, noise

    def _least_noise(self) -> float:
        return float(_LEAST_NOISE * self._values[self._values > 0][-1])

    def _why_no_density(self) -> str | None:
        if self._exact_noise or (self._exact_noise is None and self._noise > self._least_noise()):
            return None
        rank = np.count_nonzero(self._values)
        remedy = f"Fit fewer than {rank} components" if rank > 1 else "Fit it to more rows"
        return (
            f"This PCA has no density: its components leave no noise, since the fitted rows vary "
            f"in only {rank} of {len(self.mean_) - len(self._constant)} directions. {remedy}, or "
            "drop columns that others determine."
        )

    def _require_density(self) -> None:
        if reason := self._why_no_density():
            raise ValueError(reason)

    def _graded_gaussian(self, ratio: float = MOST_RATIO) -> AxisGaussian | None:
        """The density, if its variances differ by more than the core can bear."""
        if not self._exact_noise or self._values[0] < ratio * self._exact_noise:
            return None
        varying = np.ones(len(self.mean_))
        varying[list(self._constant)] = 0
        kept = slice(int(varying.sum()))
        variances = np.maximum(self._values[kept], self._exact_noise)
        axes = self.components_[kept] * varying
        return AxisGaussian(self.mean_, axes, variances, self._exact_noise, varying)

    def _score(self, table: Table, **outputs: Floats) -> None:
        self._require_density()
        if graded := self._graded_gaussian():
            self._warn_if_mean_unknown()
            graded.log_density(table, outputs["log_density"])
        else:
            super()._score(table, **outputs)

    def _completed(self, table: Table) -> Floats:
        if graded := self._graded_gaussian(MOST_RATIO_FOR_HOLES):
            return graded.condition(table.cells)[1]
        return imputation.impute(table, self._as_mixture(), with_std=False)[0]

    def _n_parameters(self) -> int:
        p = self.n_features_in_ - len(self._constant)
        q = min(self.n_components_, p - 1)
        return p * bool(self.mean_.any()) + p * q - q * (q - 1) // 2 + 1

    def _describe(self) -> tuple[str, dict[str, Floats]]:
        share = self.explained_variance_ratio_
        columns = {
            "variance": self.explained_variance_,
            "share": share,
            "cumulative": np.cumsum(share),
        }
        turned = not np.array_equal(self.rotation_matrix_, np.eye(len(share)))
        return (
            "Principal components"
            + " (the loadings and scores are rotated; the variances are not)" * turned,
            columns,
        )

    def _onnx_outputs(self, graph: Graph, rows: str) -> dict[str, str]:
        outputs = super()._onnx_outputs(graph, rows)
        if graded := self._graded_gaussian():
            outputs["score_samples"] = graded.onnx_log_density(graph, rows)
        elif not self._why_no_density():
            densities = mixture_outputs(graph, rows, self._as_mixture())
            outputs["score_samples"] = densities["score_samples"]
        return outputs

    def _check_saved(self) -> None:
        if not self._noise > 0:
            raise ValueError("its noise is not positive.")


@dataclass(frozen=True)
class _Decomposition:
    """On the data's scale, with divisor n."""

    axes: Axes
    mean: Floats
    squares: Floats  # of each column, about that
    total: float  # of all the values
    left: float  # of those that the axes leave


def _from_axes(sample: Sample, axes: Axes) -> _Decomposition:
    unit, mean = 1 / sample.scale[0] ** 2, sample.centre
    squares = sample.variance + (sample.mean - mean) ** 2
    if sample.has_holes and sample.moments:
        _, mean, covariance = sample.moments._native()
        squares = np.diag(covariance)
    values, total = unit * axes.values, float(squares.sum())
    left = max(total - values.sum(), 0) if axes.rest is None else unit * axes.rest
    return _Decomposition(replace(axes, values=values), mean, squares, total, left)


def _variances_about_mean(sample: Sample, axes: Axes) -> Floats:
    """Of the scores on axes that were found without centring."""
    variances = np.maximum(axes.values - (sample.mean @ axes.vectors) ** 2, 0)
    if (lost := variances < faint.FAINT * axes.values).any():
        vectors = axes.vectors[:, lost]
        data = sample.moments or sample.data
        among: Any = (
            vectors.T @ data._native()[2] @ vectors
            if isinstance(data, Moments)
            else faint.projected_covariance(data, sample.mean, vectors)[0]
        )
        variances[lost] = np.maximum(np.diag(among), 0)
    return variances


def _by_likelihood(sample: Sample, count: int, options: dict[str, Any]) -> _Decomposition:
    result = sample.native.fit_pooled(count, [0] * sample.p, options)
    mean, components, noises = result["parameters"]
    vectors, lengths, _ = np.linalg.svd(components.T, full_matrices=False)
    values, steps = lengths**2 + noises.max(), len(result["log_likelihoods"])
    implied = np.square(components).sum(axis=0) + noises
    has_noise = noises.max() > 2 * _LEAST_FITTED_NOISE * implied[noises > 0].mean()
    if not (has_noise or is_graded(sample)):
        values[lengths**2 < noises.max()] = 0  # these are the floor itself
    return _Decomposition(
        Axes(values, vectors, None, result["stop"], steps),
        mean,
        implied if sample.has_partial_rows else sample.variance,
        implied.sum(),
        noises.sum() - count * noises.max() if has_noise else 0.0,
    )


def most_evident_rank(values: Floats, n: float) -> int:
    """By Laplace's approximation to the evidence of probabilistic PCA, from all the eigenvalues."""
    p, real = len(values), int(np.count_nonzero(values))
    if real < p or p == 1:
        return real
    k = np.arange(1, p)
    noise = np.cumsum(values[::-1])[-2::-1] / (p - k)
    kept, is_above = values[:-1], np.tri(p - 1, dtype=bool)
    free = p * k - k * (k + 1) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps = np.triu(np.log(np.maximum(values[:, None] - values, 1e-15 * values[:, None])), 1)
        among = np.triu(gaps - np.log(values) - np.log(values)[:, None], 1).sum(axis=0)
        beside = np.where(is_above, np.log(np.maximum(1 / noise[:, None] - 1 / kept, 1e-300)), 0)
    curvature = np.cumsum(gaps.sum(axis=1) + among)[:-1] + (p - k) * beside.sum(axis=1)
    halves = (p - k + 1) / 2
    prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    fit = -n / 2 * (np.cumsum(np.log(kept)) + (p - k) * np.log(noise))
    return 1 + int(np.argmax(prior + fit + (free + k) / 2 * np.log(2 * np.pi / n) - curvature / 2))
