"""A fitted factor model, and all that can be read from it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from loadstone._common import messages
from loadstone._common import schema as rule
from loadstone._common.checks import Floats, check_choice, seed_from
from loadstone._data.categories import as_pandas, is_text, with_labels
from loadstone._data.labels import feature_names
from loadstone._data.moments import MOST_FEATURES, Moments, as_moments
from loadstone._data.opening import Rows, is_lazy, require_repeatable
from loadstone._data.reading import expand
from loadstone._data.table import Names, Table, require_varying
from loadstone._estimator.base import Transformer
from loadstone._exploratory.polychoric import PolychoricMoments
from loadstone._exploratory.rotation import Rotation, by_size, rotate, variance_explained
from loadstone._export.model_summaries import summarise_factors
from loadstone._export.onnx import Graph, mixture_outputs
from loadstone._export.summary import Summary, factor_labels, feature_labels
from loadstone._models import fit_indices as _fit_indices
from loadstone._models.factor.ordinal import (
    draw_ranks,
    mean_covariance,
    mean_covariances_with_holes,
    score_answers,
)
from loadstone._models.factor.scores import KINDS, decomposition_scores, score_map
from loadstone._models.fit_indices import CORRECTED, LIKELIHOODS, TESTS, Statistics
from loadstone._models.gaussian import GaussianFactors, Parameters
from loadstone._models.imputation import MixtureParameters
from loadstone._native import core

if TYPE_CHECKING:
    from pandas import DataFrame


def implied_variance(parameters: Parameters) -> Floats:
    """With holes it is the features' variance. That of the observed cells is biased, if the chance
    of a hole depends on other columns."""
    return np.square(parameters[1]).sum(axis=0) + parameters[2]


def in_order(parameters: Parameters, variance: Floats) -> tuple[Parameters, Any]:
    """By the size of their standardised loadings. Also returns the order."""
    mean, components, noise = parameters
    order, signs = by_size((components / np.sqrt(np.where(variance > 0, variance, 1))).T)
    return (mean, components[order] * signs[:, None] + 0, noise), order


class FactorModel(ClassNamePrefixFeaturesOutMixin, Transformer, GaussianFactors):
    """The core sees only the unrotated model. Rotation is a q x q map of what it returns."""

    scores: str
    rotation_matrix_: Floats
    factor_correlation_: Floats
    _moments: Moments | None = None
    _method: str | None = None  # None for a model that was written down
    _variance: Floats | None
    _bound = 0.0
    _online = False
    _beats_independence = _rotation_converged = True
    _dependent: Sequence[list[int]] = ()
    _rotation: Rotation | None = None
    _unrotated: Floats | None = None  # if `components_` is not
    _SAVED: ClassVar = {
        "n_components_": rule.size("q"),
        "mean_": rule.array("p"),
        "components_": rule.array("qp"),
        "noise_variance_": rule.array("p", least=0),
        "rotation_matrix_": rule.array("qq"),
        "factor_correlation_": rule.array("qq"),
        "_unrotated": rule.maybe(rule.array("qp")),
        "_variance": rule.maybe(rule.array("p")),
        "_moments": rule.maybe(rule.instance(Moments)),
        "_rotation": rule.maybe(rule.instance(Rotation)),
        "_method": rule.maybe(
            rule.one_of("ml", "minres", "principal_axis", "mdfa", "bayes", "lasso")
        ),
        "_dependent": rule.each(rule.each(rule.position("p"))),
        "_bound": rule.amount,
        "_online": rule.flag,
        **dict.fromkeys(["_beats_independence", "_rotation_converged"], rule.flag),
    }

    def transform(self, X: ArrayLike) -> Floats:
        """The factor scores of each row, of shape (n, q). `scores` sets their kind."""
        table = self._read(X)
        return self._scores_from(self._factor_means(table), table)

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The expected row for each row of factors, of shape (n, p)."""
        self._require_fit()
        return expand(X, self.components_, self.mean_)

    def posterior(self, X: ArrayLike) -> tuple[Floats, Floats]:
        """The means (n, q) and covariances (n, q, q) of the factors, given each row.

        Complete rows share one covariance. If all are complete, the second array is a read-only
        view of it. In a model of ordinal items, the covariance depends on the answers too.
        """
        means, covariances = self._posterior(self._read(X))
        if self._unrotated is not None:
            change = self._to_rotated(means)
            means, covariances = means @ change.T, change @ covariances @ change.T
        if covariances.ndim == 2:
            covariances = np.broadcast_to(covariances, (len(means), *covariances.shape))
        return means, covariances

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Rows drawn from the model, of shape (n_samples, p). The seed defaults to the model's.

        A model of ordinal items draws answers, in a data frame if any categories are text.
        """
        if not isinstance(moments := self._moments, PolychoricMoments):
            return super().sample(n_samples, random_state)
        generator = self._generator(n_samples, random_state)
        rows = draw_ranks(moments, self._parameters(), generator, n_samples)
        rows = rows * moments._spreads + moments._centres
        return with_labels(rows, moments.categories, feature_names(self))

    def decomposition_scores(self, X: ArrayLike) -> tuple[Floats, Floats]:
        """The common (n, q) and unique (n, p) scores of `method="mdfa"`, for the fitted rows.

        Together they are uncorrelated, apart from the factors' own correlations. The data do not
        determine them fully; `random_state` picks one of the sets that fit equally well.
        """
        table = self._read(X)
        if isinstance(self._moments, PolychoricMoments):
            raise ValueError(
                "Decomposition scores need the normal variables behind ordinal items, which are "
                "not observed. Use transform."
            )
        if self._method != "mdfa" or table.is_sparse or not np.isfinite(table.cells).all():
            raise ValueError(
                'Decomposition scores need method="mdfa", and complete, finite, dense rows.'
            )
        scale = np.sqrt(self._feature_variance())
        rows, loadings = (
            (table.cells - table.cells.mean(axis=0, dtype=float)) / scale,
            (self._parameters()[1] / scale).T,
        )
        common, unique = decomposition_scores(
            rows, loadings, self.uniquenesses_, seed_from(self.random_state)
        )
        return common @ self._to_rotated(common).T, unique

    def fit_indices(
        self, X: ArrayLike | Moments, sample_weight: ArrayLike | None = None
    ) -> Statistics:
        """Tests and indices of fit on the data that were fitted, by lavaan's names.

        `chisq_bartlett` and `pvalue_bartlett` are R's `factanal`'s. One that does not hold is
        absent, and the result's `withheld` has the reason.
        """
        if isinstance(X, Moments) or isinstance(self._moments, PolychoricMoments):
            moments = self._moments_of(X, sample_weight)
            self._warn_unless_fitted_to(moments.n_samples, np.diag(moments._native()[2]))
            return self._indices_of(moments)
        require_repeatable(X)
        rows = self._open(X, sample_weight)
        (total, n, _), p = self._total_log_likelihood(rows), self._n_varying()
        self._warn_unless_fitted_to(n)
        if p < min(n, rows.n_rows) and self.n_features_in_ <= MOST_FEATURES:
            with messages.silencing(messages.IdentificationWarning):  # of pairs, which df counts
                moments = Moments._of(rows)
            return self._indices_of(moments, total if moments.kind == "missing" else None)
        indices = _fit_indices.counts(p, self.n_components_, n, with_means=rows.has_holes())
        _fit_indices.add_likelihood(indices, total)
        indices.withhold(
            [*TESTS, *CORRECTED, "srmr"],
            f"it needs more rows than features, and at most {MOST_FEATURES:,} features.",
        )
        return self._valid_for_method(indices)

    def residual_correlations(self, X: ArrayLike | Moments | None = None) -> "DataFrame":
        """The data's correlations less the model's. X is needed if the model holds no moments."""
        import pandas as pd

        moments = (
            self._held_moments("residual_correlations") if X is None else self._moments_of(X, None)
        )
        sample, labels = moments._native()[2], feature_labels(self)
        deviations = np.sqrt(
            np.where(self.noise_variance_ * np.diag(sample) > 0, np.diag(sample), np.inf)
        )
        return pd.DataFrame(
            (sample - self.get_covariance()) / deviations / deviations[:, None], labels, labels
        )

    def summary(
        self, X: ArrayLike | Moments | None = None, sample_weight: ArrayLike | None = None
    ) -> Summary:
        """Tables of the loadings, the factors and the fit, with notes on what needs attention.

        X is needed only for fit indices, and only if the model holds no moments.
        """
        self._require_fit()
        held = self.fit_indices_ if self._moments else None
        return summarise_factors(self, held if X is None else self.fit_indices(X, sample_weight))

    @property
    def fit_indices_(self) -> Statistics:
        """As `fit_indices(X)`, if the fit formed the moments."""
        self._require_fit()
        if self._moments is None:
            raise AttributeError("This model holds no moments. Call fit_indices(X).")
        return self._indices_of(self._moments)

    @property
    def structure_(self) -> Floats:
        """The correlations of features with factors, of shape (p, q)."""
        return self.loadings_ @ self.factor_correlation_

    @property
    def variance_explained_(self) -> Floats:
        """Each factor's part of the sum of communalities."""
        return variance_explained(self.loadings_, self.factor_correlation_)

    @property
    def factor_determinacy_(self) -> Floats:
        """Each factor's correlation with its regression score."""
        self._require_fit()
        change = np.linalg.inv(self.rotation_matrix_)
        left = np.diag(change @ self._shared_covariance() @ change.T)
        return np.sqrt(np.maximum(1 - left, 0))

    @property
    def loadings_(self) -> Floats:
        """The pattern for standardised features, of shape (p, q)."""
        self._require_fit()
        return (self.components_ / np.sqrt(self._feature_variance())).T

    @property
    def communalities_(self) -> Floats:
        """The share of each feature's variance that the factors explain."""
        return np.sum(self.loadings_ * self.structure_, axis=1)

    @property
    def uniquenesses_(self) -> Floats:
        """The share of each feature's variance that they leave."""
        self._require_fit()
        return np.where(
            self.noise_variance_ > 0, self.noise_variance_ / self._feature_variance(), 1
        )

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _set_parameters(self, parameters: Parameters) -> None:
        self.mean_, self.components_, self.noise_variance_ = parameters
        self.n_components_, self.n_features_in_ = self.components_.shape
        self._variance = self._unrotated = self._rotation = None
        self.rotation_matrix_, self.factor_correlation_ = (np.eye(self.n_components_) for _ in "RP")

    def _set_bound(self, bound: float, observed_variance: Floats, names: Names) -> None:
        """It is a share of the observed cells' variance, which with holes is not the feature's."""
        noise = self.noise_variance_
        shares = np.divide(
            noise, observed_variance, out=np.ones(len(noise)), where=observed_variance > 0
        )
        at_bound = messages.report_heywood_cases(shares, bound, names)
        self._bound = float(self.uniquenesses_[at_bound].max(initial=bound))

    def _set_rotation(self, matrix: Floats, factor_correlation: Floats) -> None:
        self._unrotated = self._parameters()[1]
        self.components_ = matrix.T @ self._unrotated
        self.rotation_matrix_, self.factor_correlation_ = matrix, factor_correlation

    def _rotate(self, rotation: str | Rotation) -> None:
        loadings = (self._parameters()[1] / np.sqrt(self._feature_variance())).T
        result = rotate(loadings, rotation, feature_names=feature_names(self))
        self._set_rotation(result.rotation_matrix, result.factor_correlation)
        self._rotation, self._rotation_converged = result.rotation, result.converged

    def _to_rotated(self, like: Floats) -> Floats:
        return (self.factor_correlation_ @ self.rotation_matrix_.T).astype(like.dtype)

    def _score(self, table: Table, **outputs: Floats) -> None:
        if isinstance(self._moments, PolychoricMoments):
            score_answers(self._moments, self._parameters(), table, outputs)
        else:
            super()._score(table, **outputs)

    def _warn_if_mean_unknown(self) -> None:
        if not self._mean_is_known:
            messages.report_unknown_mean()

    def _shared_covariance(self) -> Floats:
        """Of the unrotated factors given a complete row; for ordinal items, its mean."""
        if not isinstance(self._moments, PolychoricMoments):
            return core.factor_covariance(self._parameters())
        return mean_covariance(self._moments, self._parameters())

    def _read_as_given(self, X: Any, sample_weight: ArrayLike | None = None) -> Table:
        if isinstance(self._moments, PolychoricMoments) and not is_lazy(X):
            X = np.array(X, object) if isinstance(X, list | tuple) else as_pandas(X)
            if hasattr(X, "iloc") and X.ndim == 2:
                self._match_features(X, reset=False)
            if np.shape(X)[1:] == (self.n_features_in_,) and not issparse(X):
                X = self._moments._with_numbers(X)
        return super()._read_as_given(X, sample_weight)

    def _open(self, X: Any, sample_weight: ArrayLike | None) -> Rows:
        if is_lazy(X) and any(map(is_text, getattr(self._moments, "categories", []))):
            raise TypeError(
                "This model's categories are text, so this call needs the rows in memory. "
                "score_samples takes them in parts."
            )
        return super()._open(X, sample_weight)

    def _warn_unless_fitted_to(self, n: float, variance: Floats | None = None) -> None:
        if self._method is None or self._online:
            return
        fitted = self._variance
        rescaled = (
            variance is not None
            and fitted is not None
            and not np.allclose(variance, fitted, 1e-4, 0)
        )
        if rescaled or not np.isclose(n, self._n_samples):
            messages.warn(
                "X is not what the model was fitted to: its number of rows, weights or variances "
                "differ. Tests and intervals hold only for the fitted data.",
                messages.DataWarning,
            )

    def _held_moments(self, method: str) -> Moments:
        self._require_fit()
        if self._moments is None:
            raise ValueError(f"This model holds no moments. Pass X to {method}.")
        return self._moments

    def _moments_of(self, X: Any, sample_weight: ArrayLike | None) -> Moments:
        if isinstance(self._moments, PolychoricMoments) and not isinstance(X, Moments):
            raise ValueError("This model is of polychoric correlations. Pass polychoric(X).")
        self._require_fit()
        moments = as_moments(X, sample_weight)
        self._match_features(moments._as_columns(), reset=False)
        return moments

    def _indices_of(self, moments: Moments, total: float | None = None) -> Statistics:
        varying = self.noise_variance_ > 0
        variances = np.where(varying, np.diag(moments.covariance), 1)
        require_varying(variances, moments.feature_names, "It varied in the fitted data.")
        q = min(self.n_components_, self._n_varying())
        return self._valid_for_method(
            _fit_indices.against_moments(
                moments, varying, self.mean_, self.get_covariance(), q, total
            )
        )

    def _valid_for_method(self, indices: Statistics) -> Statistics:
        if self._method in ("bayes", "lasso"):
            indices.withhold(["npar", "df"], "it needs maximum likelihood.")
        if self._method not in ("ml", None):
            indices.withhold(TESTS + CORRECTED + LIKELIHOODS, "it needs maximum likelihood.")
        return indices

    def _scores_from(self, means: Floats, table: Table) -> Floats:
        if isinstance(self._moments, PolychoricMoments) and not self._moments._keeps_labels:
            # A model from a file of format 1 or 2 gives the scores that it always gave.
            linear, latent = self._draft(), self._moments._to_latent(table)
            linear._moments = None
            return linear._scores_from(linear._factor_means(latent), latent)
        if self.scores == "regression":
            return means if self._unrotated is None else means @ self._to_rotated(means).T
        check_choice("scores", self.scores, KINDS)
        shared = self._shared_covariance()
        scores = means @ score_map(self.scores, shared, self.rotation_matrix_).T.astype(means.dtype)
        if table.has_holes():
            for rows, cells in table.dense_pieces(table.incomplete_rows()):
                if isinstance(self._moments, PolychoricMoments):
                    own = means[rows]
                    covariances = mean_covariances_with_holes(
                        self._moments, self._parameters(), shared, cells
                    )
                else:
                    own, covariances = self._posterior(Table(cells.astype(float)))
                maps = score_map(self.scores, covariances, self.rotation_matrix_)
                scores[rows] = (maps @ own[..., None])[..., 0]
        return scores

    def _posterior(self, table: Table) -> tuple[Floats, Floats]:
        """Unrotated. Complete rows of measurements get one covariance between them."""
        if not table.has_holes() and not isinstance(self._moments, PolychoricMoments):
            means = self._factor_means(table)
            return means, core.factor_covariance(self._parameters()).astype(means.dtype)
        q = self.n_components_
        means, covariances = table.result(q), table.result(q, q)
        self._score(table, factor_means=means, factor_covariances=covariances)
        return means, covariances

    def _parameters(self) -> Parameters:
        components = self.components_ if self._unrotated is None else self._unrotated
        return self.mean_, components, self.noise_variance_

    def _as_mixture(self) -> MixtureParameters:
        if isinstance(self._moments, PolychoricMoments):
            raise ValueError("A model of polychoric correlations cannot give values for items.")
        return super()._as_mixture()

    def _onnx_outputs(self, graph: Graph, rows: str) -> dict[str, str]:
        if isinstance(self._moments, PolychoricMoments):
            raise ValueError("A model of polychoric correlations cannot be exported to ONNX.")
        check_choice("scores", self.scores, KINDS)
        mean, components, noise = self._parameters()
        shared = core.factor_covariance(self._parameters())
        regression = shared @ np.divide(components, noise, out=0 * components, where=noise > 0)
        weights = score_map(self.scores, shared, self.rotation_matrix_) @ regression
        return {
            "transform": graph.affine(rows, mean, weights.T),
            "score_samples": mixture_outputs(graph, rows, self._as_mixture())["score_samples"],
        }

    def _score_columns(self, X: Any) -> dict[str, Any]:
        """What the command line writes for each row."""
        table = self._read(X)
        means, values = table.result(self.n_components_), table.result()
        self._score(table, factor_means=means, log_density=values)
        factors = self._scores_from(means, table).T
        labels = factor_labels(self.n_components_)
        return dict(zip(labels, factors, strict=True)) | {"log_likelihood": values}

    def _plots(self) -> list[str]:
        """Those of `plot` that a report shows."""
        fitted = ["residuals"] * bool(self._moments) + self._progress_plots()
        return ["loadings", "path_diagram", *fitted]

    def _feature_variance(self) -> Floats:
        """The data's, or else the model's. A constant gets 1, to divide by."""
        variance = implied = implied_variance(self._parameters())
        if self._variance is not None:
            # A fit that stopped early can have factors that explain more than the data's variance.
            variance = np.where(
                implied - self.noise_variance_ < self._variance, self._variance, implied
            )
        return np.where(self.noise_variance_ > 0, variance, 1)

    def _n_varying(self) -> int:
        return int(np.count_nonzero(self.noise_variance_))

    def _n_parameters(self) -> int:
        p = self._n_varying()
        q = min(p, self.n_components_)
        # An ordinal item has thresholds in place of a mean and a variance.
        thresholds = getattr(self._moments, "thresholds", [])
        extra = sum(len(cuts) - 2 for cuts in thresholds if cuts is not None)
        return p * (q + 2) - q * (q - 1) // 2 + extra

    def _factor_means(self, table: Table) -> Floats:
        means = table.result(self.n_components_)
        self._score(table, factor_means=means)
        return means
