"""What a factor model of polychoric correlations says of rows of answers."""

from functools import lru_cache

import numpy as np

from loadstone._common.checks import Floats
from loadstone._data.table import Table
from loadstone._exploratory.polychoric import PolychoricMoments
from loadstone._models.gaussian import Parameters
from loadstone._models.imputation import draw_rows
from loadstone._native import core

# More items leave less to differ between rows, so they need fewer. A determinacy is then within
# about 0.002.
_SIMULATED_CELLS, _SIMULATED_ROWS = 2**17, (256, 8192)


def score_answers(
    moments: PolychoricMoments, parameters: Parameters, table: Table, outputs: dict[str, Floats]
) -> None:
    """Fills the named arrays, as `core.score_factors` does for measurements."""
    if table.is_sparse:
        raise TypeError("A model of polychoric correlations needs dense rows.")
    for rows, cells in table.dense_pieces(np.arange(table.n_rows)):
        for column in np.flatnonzero(np.isinf(cells).any(axis=0)):
            table.refuse_infinity(int(column))
        means, covariances, values = _infer(
            moments,
            parameters,
            moments._ranked(cells, table.names),
            "factor_covariances" in outputs,
        )
        found = {
            "factor_means": means,
            "factor_covariances": covariances,
            "log_density": values - ~np.isnan(cells) @ np.log(moments._spreads),
        }
        for name, output in outputs.items():
            output[rows] = found[name]


def draw_ranks(
    moments: PolychoricMoments, parameters: Parameters, generator: np.random.Generator, n: int
) -> Floats:
    """Rows from the model, in the form that `moments._ranked` gives."""
    rows = draw_rows(parameters, generator, np.empty((n, len(moments.thresholds))))
    for column, cuts in zip(rows.T, moments.thresholds, strict=True):
        if cuts is not None:
            column[:] = np.searchsorted(cuts, column)
    return rows


def mean_covariance(moments: PolychoricMoments, parameters: Parameters) -> Floats:
    """The factors' posterior covariance, averaged over complete rows from the model."""
    return _simulated(moments, *(array.tobytes() for array in parameters))


@lru_cache(maxsize=4)
def _simulated(moments: PolychoricMoments, *arrays: bytes) -> Floats:
    mean, components, noise = (np.frombuffer(own) for own in arrays)
    parameters = mean, components.reshape(-1, len(mean)), noise
    n = int(np.clip(_SIMULATED_CELLS / len(moments.thresholds), *_SIMULATED_ROWS))
    rows = draw_ranks(moments, parameters, np.random.default_rng(0), n)
    return _infer(moments, parameters, rows, True)[1].mean(axis=0)


def mean_covariances_with_holes(
    moments: PolychoricMoments, parameters: Parameters, complete: Floats, cells: Floats
) -> Floats:
    """Approximately the same for the rows with each row's holes, given that of complete ones.

    The share of the information that is left is that of the best linear scores.
    """
    _, components, noise = parameters
    weighted = components / (1 / moments._variance_kept() - 1 + noise)
    identity = np.eye(len(components))
    weighted *= np.trace(np.linalg.inv(complete) - identity) / np.sum(weighted * components)
    terms = np.einsum("aj,bj->jab", weighted, components)
    return np.linalg.inv(identity + np.tensordot(~np.isnan(cells), terms, 1))


def _infer(
    moments: PolychoricMoments, parameters: Parameters, ranked: Floats, with_covariances: bool
) -> tuple[Floats, Floats, Floats]:
    lower, upper = ranked.copy(), ranked.copy()
    for j, cuts in enumerate(moments.thresholds):
        if cuts is not None:
            codes = np.nan_to_num(ranked[:, j], nan=-1).astype(int)
            lower[:, j] = np.r_[-np.inf, cuts, np.nan][codes]
            upper[:, j] = np.r_[cuts, np.inf, np.nan][codes]
    _, components, noise = parameters
    means, covariances, values = core.ordinal_posteriors(
        components, noise, lower, upper, with_covariances
    )
    return means, covariances.reshape(len(ranked), -1, len(components)), values
