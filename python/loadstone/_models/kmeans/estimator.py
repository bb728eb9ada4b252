"""k-means clustering."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from loadstone._common import messages
from loadstone._common.checks import check_choice, finite_array, require_memory, seed_from
from loadstone._data.chunks import with_blank_rows
from loadstone._data.inspection import inspect_rows
from loadstone._data.labels import by_label
from loadstone._data.opening import Accepts, is_lazy
from loadstone._data.stream import Rows
from loadstone._estimator.base import Attribute, Estimator, Learnt, fitted_of
from loadstone._estimator.capabilities import Clusters, Scores
from loadstone._estimator.columns import Columns
from loadstone._estimator.progress import Monitor
from loadstone._estimator.record import Record
from loadstone._models.kmeans.value import Clustering, Labels
from loadstone._native import core

_SEEDINGS = "k-means++", "random"


@dataclass(eq=False, repr=False)
class KMeans(Clusters, ClusterMixin, Scores, Estimator):
    """k-means clustering, of arrays, sparse rows, files or Dask collections, with missing cells.

    It seeks the centers with the least inertia: the weighted sum of squared distances from each
    row to its nearest center. A search on a sample moves centers from where they are spare to
    where they are needed, so one start is usually enough. Lloyd's steps on all the rows follow.

    A distance is summed over a row's observed cells, in the columns' own units, so scale columns
    that are not comparable. `transform` gives the distance to each center. A row with no observed
    cell is at distance 0 from all of them, and gets the label 0.

    Parameters
    ----------
    n_clusters : int, default 8
    init : {"k-means++", "random"} or array of shape (n_clusters, p), default "k-means++"
        How the search is seeded. From an array, Lloyd's steps start there, with no search. A data
        frame's columns are matched by label.
    n_init : int or "auto", default "auto"
        The number of starts, of which the best is kept. "auto" is 10 for "random", and else 1.
    max_iter : int, default 300
        The most steps on all the rows, in each start.
    tol : float, default 1e-4
        The steps end when the centers' squared moves add up to no more than this share of the
        columns' mean variance.
    random_state : int, generator or None, default 0
    verbose : bool, default False
        Shows a progress bar.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, p)
    labels_ : array of shape (n,)
        The cluster of each fitted row. `save` leaves it out; `predict` gives the same labels.
    inertia_ : float
        With the weights as they were given.
    n_iter_, converged_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import loadstone as ls, numpy as np
    >>> from sklearn.datasets import load_iris
    >>> model = ls.KMeans(3).fit(load_iris().data)
    >>> round(model.inertia_, 2), np.sort(np.bincount(model.labels_))
    (78.85, array([38, 50, 62]))
    """

    n_clusters: int = 8
    _: KW_ONLY
    init: Any = "k-means++"
    n_init: int | Literal["auto"] = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    random_state: Any = 0

    _holds, _accepts = Clustering, Accepts(one_pass=False, moments=False)
    cluster_centers_ = Attribute("value.centres")

    @property
    def inertia_(self) -> float:
        """The weighted sum of squared distances from the fitted rows to their centers."""
        sums = fitted_of(self).record.weight_sums
        return self._value.inertia / (sums.scale if sums else 1)

    @property
    def labels_(self) -> Labels:
        """The cluster of each fitted row."""
        if (labels := fitted_of(self).record.labels) is None:
            raise AttributeError(
                "This KMeans has no labels_, as it was loaded from a file or is still being "
                "fitted. Call predict(X)."
            )
        return labels

    def fit_predict(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Any:
        """Fits, and returns `predict(X)`."""
        self.fit(X, y, sample_weight)
        return self.predict(X) if is_lazy(X) else self.labels_.copy()

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the mean squared distance to the nearest center. scikit-learn's is the sum."""
        rows = self._read_any(with_blank_rows(X), sample_weight)
        inertia, weight = rows.weighted_total(self._value.inertia_and_weight)
        return -float(inertia / weight)

    def _check_settings(self) -> None:
        super()._check_settings()
        if isinstance(self.init, str | None) or callable(self.init):
            check_choice("init, unless it is an array,", self.init, _SEEDINGS)
        elif self.n_init not in ("auto", 1):
            raise ValueError(
                f"n_init={self.n_init} would repeat one fit, since init is an array. Leave it out."
            )

    def _open(self, X: Any, y: Any, sample_weight: Any, accepts: Accepts) -> tuple[Any, Columns]:
        """A file's blank rows get labels too, so that the others keep their places."""
        return super()._open(with_blank_rows(X), y, sample_weight, accepts)

    def _fit(self, rows: Rows, monitor: Monitor) -> Learnt:
        options = self._options(rows)
        inspect_rows(rows)
        with rows:
            fit = core.fit_kmeans(*rows.native, options, monitor.watcher(Clustering.of))
        value = Clustering.of(fit.clustering)
        if not value.variance.any():
            raise ValueError("Every column of X is constant.")
        if (constant := np.flatnonzero(value.variance == 0)).size:
            messages.warn(
                f"X is constant in {messages.name_columns(rows.names, constant)}. A constant has "
                "no effect on the clusters; drop it to silence this warning.",
                messages.DataWarning,
            )
        messages.report_stop(fit.stop, self.max_iter)
        if fit.stop == "converged" and (used := np.count_nonzero(value.sizes)) < self.n_clusters:
            messages.warn(
                f"Only {used} of the {self.n_clusters} clusters have rows: X has too few distinct "
                "rows. Lower n_clusters.",
                ConvergenceWarning,
            )
        n, labels = float(value.sizes.sum()), fit.labels.astype(np.intp)
        return value, Record(n, fit.iterations, fit.stop == "converged", labels=labels)

    def _options(self, rows: Rows) -> core.KMeansOptions:
        shape = self.n_clusters, rows.n_features
        require_memory(8.0 * shape[0] * shape[1], "A model of this size", "Lower n_clusters.")
        seeding: Any
        if isinstance(self.init, str):
            seeding, initial = self.init, None
        else:
            centres = by_label("init", self.init, rows.names, axis=1)
            seeding, initial = "k-means++", finite_array("init", centres, shape)
        usual_starts = 10 if seeding == "random" else 1
        return core.KMeansOptions(
            clusters=self.n_clusters,
            seeding=seeding,
            initial=initial,
            starts=usual_starts if self.n_init == "auto" else self.n_init,
            max_iterations=self.max_iter,
            tolerance=self.tol,
            seed=seed_from(self.random_state),
        )
