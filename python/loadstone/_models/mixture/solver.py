"""The core's fit of a mixture, for both estimators. They have the same settings for the search."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loadstone._common import messages
from loadstone._common.checks import (
    Floats,
    finite_array,
    require_at_most,
    require_memory,
    seed_from,
    spell,
)
from loadstone._data.inspection import inspect_rows
from loadstone._data.stream import Rows
from loadstone._data.table import Table
from loadstone._estimator.progress import Monitor
from loadstone._estimator.record import Record
from loadstone._models.imputation import MixtureArrays
from loadstone._models.mixture.value import Gaussians, Mixture, Noise, Ties, Training
from loadstone._native import core


@dataclass(frozen=True)
class Form:
    """What kind of components to fit."""

    kind: type[Mixture]
    factors: int
    noise: Noise
    degrees_of_freedom: float | None = np.inf  # None to fit them
    ridge: float = 0.0

    def value_of(self, parameters: MixtureArrays, training: Training | None = None) -> Mixture:
        return self.kind(*parameters, self.noise, self.degrees_of_freedom is None, training)


def require_room(count: int, q: int, rows: Rows) -> None:
    require_at_most(q, rows.n_features, "feature(s) of X", "n_factors")
    if isinstance(rows, Table):
        require_at_most(count, rows.n_rows, "rows of X")
    size = 8.0 * count * rows.n_features * (q + 2)
    require_memory(size, "A model of this size", "Ask for a smaller one.")


def options_of(
    settings: Any, form: Form, last: Any, initial: MixtureArrays | None = None
) -> core.MixtureOptions:
    """`last` is the model to go on from, if there is one, or else `initial` its parameters."""
    shape = settings.n_components, form.factors
    if last and last.components.shape[:2] != shape:
        raise ValueError(
            "warm_start needs the number and kind of components of the last fit, as partial_fit "
            f"does: {last.components.shape[:2]}; got {shape}."
        )
    return core.MixtureOptions(
        *shape,
        noise=form.noise,
        is_full=form.kind is Gaussians and form.factors > 0,
        ridge=form.ridge,
        noise_prior=settings.noise_prior,
        degrees_of_freedom=form.degrees_of_freedom,
        starts=settings.n_init,
        moves=settings.moves,
        pruning=None if settings.pruning == "auto" else settings.pruning,
        tol=None if settings.tol == "auto" else settings.tol,
        max_iter=settings.max_iter,
        seed=seed_from(settings.random_state),
        initial=last.as_mixture if last else initial,
        prior=last and last.training and (last.training.within, last.training.quiet_share),
    )


def fit_mixture(
    rows: Rows, form: Form, options: core.MixtureOptions, monitor: Monitor
) -> tuple[Mixture, Record]:
    require_room(options.components, form.factors, rows)
    inspect_rows(rows)
    with rows:
        result = core.fit_mixture(*rows.native, options, monitor.watcher(form.value_of))
    ties = Ties(*result.ties) if options.noise_prior > 0 else None
    training = Training(result.objectives, *result.prior, ties, result.weight)
    value = form.value_of(result.parameters, training)
    messages.report_constant_columns(value.noise_variance[0], rows.names)
    messages.report_dependent_columns(result.dependent_columns, rows.names)
    if unused := np.count_nonzero(value.weights == 0):
        messages.warn(
            f"The data have no use for {unused} of the {len(value.weights)} components, whose "
            f"weight is zero. Lower {spell('n_components')}.",
            messages.IdentificationWarning,
        )
    messages.report_stop(result.stop, options.max_iter)
    return value, Record.of(result.weight, result.stop, result.log_likelihoods, rows.weight_sums)


def checked_weights(name: str, values: ArrayLike, count: int | None) -> Floats:
    weights = finite_array(name, values, (count,))
    if abs(weights.sum() - 1) > 1e-6 or weights.min() < 0:
        raise ValueError(
            f"{name} must be non-negative and sum to 1; they sum to {weights.sum():g}."
        )
    return weights / weights.sum()
