"""Missing cells under a fitted model. A factor analysis comes here as a mixture of one."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loadstone._common.checks import Floats, Positions, require_memory
from loadstone._data.table import Table
from loadstone._native import core

# weights, means, components, noise variance, degrees of freedom
MixtureArrays = tuple[Floats, Floats, Floats, Floats, Floats]


class MixtureParameters(MixtureArrays):
    """It keeps what the core makes of the arrays, so that they are factorised only once."""

    @cached_property
    def scorer(self) -> "core.MixtureScorer":
        return core.MixtureScorer(self)

    @cached_property
    def signal_estimator(self) -> "core.SignalEstimator":
        return core.SignalEstimator(self)


def as_gaussian(mean: Floats, components: Floats, noise_variance: Floats) -> MixtureParameters:
    weights, degrees = np.ones(1), np.full(1, np.inf)
    return MixtureParameters((weights, mean[None], components[None], noise_variance[None], degrees))


def _estimate(table: Table, model: MixtureParameters, *names: str) -> list[Floats]:
    if table.is_sparse:
        cells = float(len(names)) * table.n_rows * table.n_features
        require_memory(cells, "A dense result", "Pass the rows in parts, as ls.Chunks.")
    outputs = {name: table.result(table.n_features) for name in names}
    with table:
        model.signal_estimator.estimate(table.cells, **outputs)
    return list(outputs.values())


def signal(table: Table, model: MixtureParameters) -> Floats:
    return _estimate(table, model, "signal")[0]


def impute(table: Table, model: MixtureParameters, with_std: bool) -> tuple[Floats, Floats | None]:
    if table.is_sparse:
        return _impute_sparse(table, model, with_std)
    means, *deviations = _estimate(table, model, "completed", *["deviation"] * with_std)
    return means, deviations[0] if with_std else None


def _impute_sparse(table: Table, model: MixtureParameters, with_std: bool) -> tuple[Any, Any]:
    means = table.cells.astype(table.result(0).dtype)
    deviations = means.copy()
    holes, done = np.flatnonzero(np.isnan(means.data)), 0
    deviations.data[:] = 0
    for _, cells in table.dense_pieces(table.incomplete_rows()):
        missing = np.isnan(cells)
        places = holes[done : (done := done + int(missing.sum()))]
        for target, values in zip(
            (means, deviations), impute(Table(cells), model, with_std), strict=True
        ):
            if values is not None:
                target.data[places] = values[missing]
    deviations.eliminate_zeros()
    return means, deviations if with_std else None


def draw(
    table: Table, model: MixtureParameters, n_draws: int, generator: np.random.Generator
) -> Iterator[Floats]:
    weights, means, components, noise_variance, degrees = model
    shares = np.zeros((table.n_rows, len(weights)))
    with table:
        model.scorer.score(table.cells, responsibilities=shares)
    incomplete = table.incomplete_rows()
    cumulative = np.cumsum(shares[incomplete], axis=1)
    for _ in range(n_draws):
        completed = table.result(table.cells.shape[1])
        completed[:] = table.cells
        labels = (cumulative > generator.random((len(incomplete), 1))).argmax(axis=1)
        for k in np.unique(labels):
            component = means[k], components[k], noise_variance[k]
            for rows, cells in table.dense_pieces(incomplete[labels == k]):
                completed[rows] = _draw_from(component, float(degrees[k]), cells, generator)
        yield completed


def draw_rows(
    component: tuple[Floats, Floats, Floats],
    generator: np.random.Generator,
    into: Floats,
    rows: Positions | None = None,
    scales: ArrayLike = (),
) -> Floats:
    """From a Gaussian factor model. `scales` multiply the deviations from its mean."""
    core.draw_rows(component, rows, scales, int(generator.integers(2**63)), into)
    return into


def _draw_from(
    component: tuple[Floats, Floats, Floats],
    degrees: float,
    cells: Floats,
    generator: np.random.Generator,
) -> Floats:
    # A free draw, plus the conditional mean for what it leaves of the observed cells, has the
    # conditional distribution.
    mean, components, noise_variance = component
    gaussian, missing = as_gaussian(*component), np.isnan(cells)
    scales: ArrayLike = ()
    if np.isfinite(degrees):
        at_rows, at_mean = np.empty((2, len(cells)))
        gaussian.scorer.score(cells, log_density=at_rows)
        gaussian.scorer.score(np.where(missing, np.nan, mean), log_density=at_mean)
        observed = np.count_nonzero(~missing & (noise_variance > 0), axis=1)
        spreads = degrees + 2 * (at_mean - at_rows)
        scales = np.sqrt(spreads / generator.chisquare(degrees + observed))
    centred = 0 * mean, components, noise_variance
    free = draw_rows(centred, generator, np.empty(cells.shape), scales=scales)
    free += signal(Table(cells - free), gaussian)
    return np.where(missing, free, cells)
