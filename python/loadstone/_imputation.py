"""Missing cells under a fitted model. A factor analysis comes here as a mixture of one."""

from collections.abc import Iterator

import numpy as np

from loadstone._arguments import Floats
from loadstone._input import Table
from loadstone._native import core

# weights, means, components, noise variance, degrees of freedom
MixtureParameters = tuple[Floats, Floats, Floats, Floats, Floats]


def as_gaussian(mean: Floats, components: Floats, noise_variance: Floats) -> MixtureParameters:
    return np.ones(1), mean[None], components[None], noise_variance[None], np.full(1, np.inf)


def signal(
    table: Table, model: MixtureParameters, with_std: bool = False
) -> tuple[Floats, Floats | None]:
    names = ["signal", "deviation"] if with_std else ["signal"]
    outputs = {name: table.result(table.cells.shape[1]) for name in names}
    with table:
        core.estimate_signal(model, table.cells, outputs)
    return outputs["signal"], outputs.get("deviation")


def impute(table: Table, model: MixtureParameters, with_std: bool) -> tuple[Floats, Floats | None]:
    means, deviations = signal(table, model, with_std)
    np.copyto(means, table.cells, where=~np.isnan(table.cells))
    return means, deviations


def draw(
    table: Table, model: MixtureParameters, n_draws: int, generator: np.random.Generator
) -> Iterator[Floats]:
    weights, means, components, noise_variance, degrees = model
    shares = np.zeros((len(table.cells), len(weights)))
    with table:
        core.score_mixture(model, table.cells, {"responsibilities": shares})
    incomplete = np.flatnonzero(np.isnan(table.cells).any(axis=1))
    cumulative = np.cumsum(shares[incomplete], axis=1)
    for _ in range(n_draws):
        completed = table.result(table.cells.shape[1])
        completed[:] = table.cells
        labels = (cumulative > generator.random((len(incomplete), 1))).argmax(axis=1)
        for k in np.unique(labels):
            rows = incomplete[labels == k]
            component = means[k], components[k], noise_variance[k]
            completed[rows] = _draw_from(component, float(degrees[k]), table.cells[rows], generator)
        yield completed


def draw_deviations(
    components: Floats, noise_variance: Floats, n: int, generator: np.random.Generator
) -> Floats:
    """Rows of a Gaussian factor model, less its mean."""
    rows = generator.normal(0, np.sqrt(noise_variance), (n, len(noise_variance)))
    rows += generator.standard_normal((n, len(components))) @ components
    return rows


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
    free = draw_deviations(components, noise_variance, len(cells), generator)
    if np.isfinite(degrees):
        at_rows, at_mean = np.empty((2, len(cells)))
        core.score_mixture(gaussian, cells, {"log_density": at_rows})
        core.score_mixture(gaussian, np.where(missing, np.nan, mean), {"log_density": at_mean})
        observed = np.count_nonzero(~missing & (noise_variance > 0), axis=1)
        scales = generator.chisquare(degrees + observed) / (degrees + 2 * (at_mean - at_rows))
        free /= np.sqrt(scales)[:, None]
    return np.where(missing, free + signal(Table(cells - free), gaussian)[0], cells)
