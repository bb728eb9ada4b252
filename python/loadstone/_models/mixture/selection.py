"""The choice of a mixture's size."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from loadstone._common.checks import check_choice, check_number, seed_from
from loadstone._common.messages import silencing, warn
from loadstone._data.opening import Accepts, open_data, open_table
from loadstone._data.stream import Rows
from loadstone._estimator.base import fitted_of, require_valid_settings, value_of
from loadstone._models.mixture.factor_analyzers import MixtureOfFactorAnalyzers
from loadstone._models.mixture.solver import require_room
from loadstone._native import core

if TYPE_CHECKING:
    from pandas import DataFrame

_ROWS = Accepts(one_pass=False, moments=False, fewest_rows=0)


@dataclass(frozen=True)
class MixtureSelection:
    """The chosen model, fitted to all the rows, and a table of every candidate, best first."""

    model: MixtureOfFactorAnalyzers
    table: "DataFrame"

    @property
    def n_components(self) -> int:
        """The chosen model's."""
        return self.model.n_components

    @property
    def n_factors(self) -> int:
        """The chosen model's."""
        return self.model.n_factors


def select_mixture(
    X: ArrayLike,
    n_components: Iterable[int] | int,
    n_factors: Iterable[int] | int,
    *,
    criterion: Literal["bic", "held_out"] = "bic",
    held_out_share: float = 0.2,
    sample_weight: ArrayLike | None = None,
    **settings: Any,
) -> MixtureSelection:
    """Fits a mixture of each size, and picks by BIC or by the likelihood of held-out rows.

    The latter sets aside `held_out_share` of the rows. `sample_weight` is as for `fit`, and
    `settings` go to every `MixtureOfFactorAnalyzers`. The table has the columns `n_components`,
    `n_factors`, `n_parameters`, `log_likelihood` (per fitted row), `converged`, and the criterion.
    Only the chosen model's warnings are shown.

    If X has tied values, a larger model could win just by drawing closer round them. The table then
    has one more column, `blurred_bic` or `blurred_held_out`, which decides. It is the criterion
    with tied cells blurred, as they are in the fit.
    """
    import pandas as pd

    check_choice("criterion", criterion, ["bic", "held_out"])
    check_number("held_out_share", held_out_share, 0.001, below=1)
    counts, factors = (
        np.unique(list(sizes) if isinstance(sizes, Iterable) else [sizes]).tolist()
        for sizes in (n_components, n_factors)
    )
    if not counts or not factors:
        raise ValueError("n_components and n_factors each need at least one value.")
    candidates = [MixtureOfFactorAnalyzers(*size, **settings) for size in product(counts, factors)]
    for candidate in candidates:
        require_valid_settings(candidate)

    rows = open_data(X, sample_weight, _ROWS)
    require_room(counts[-1], factors[-1], rows)  # refuses the largest before any is fitted
    fitted, held_out = sample_weight, None
    if criterion == "held_out":
        # Rows are held out by a weight of zero, so X is never copied.
        weights = open_table(X, sample_weight).row_weights()
        generator = np.random.default_rng(seed_from(candidates[0].random_state))
        order, kept = generator.permutation(np.flatnonzero(weights)), weights.copy()
        kept[order[: int(np.ceil(held_out_share * len(order)))]] = 0
        fitted, held_out = kept, weights - kept

    records: list[dict[str, Any]] = []
    best, ties, deciding = None, None, str(criterion)
    while candidates:
        model = candidates.pop(0)
        with silencing(Warning) as caught:
            model.fit(X, sample_weight=fitted)
        value = model.bic(X, fitted) if criterion == "bic" else model.score(X, None, held_out)
        values = {str(criterion): value}
        mixture, n = value_of(model), fitted_of(model).record.all_weights.rows
        if (
            not records
            and (found := mixture.training.ties)
            and (found.blur.any() or found.further_blur.any())
        ):
            ties, deciding = (found.blur, found.values, found.further_blur), f"blurred_{criterion}"
        if ties:
            judged: Rows = rows if criterion == "bic" else open_data(X, held_out, _ROWS)
            with judged:
                cost = core.blur_cost(*judged.native, mixture.as_mixture, ties)
            values[deciding] = value + cost * (2 * n if criterion == "bic" else -1)
        loss = values[deciding] if criterion == "bic" else -values[deciding]
        if best is None or loss < best[0]:
            best = loss, model, caught
        records.append(
            {
                "n_components": model.n_components,
                "n_factors": model.n_factors,
                "n_parameters": mixture.n_parameters,
                "log_likelihood": model.loglike_[-1] / n,
                "converged": model.converged_,
                **values,
            }
        )

    assert best is not None
    _, model, caught = best
    if criterion == "held_out":
        model.fit(X, sample_weight=sample_weight)
    else:
        for warning in caught:
            warn(*warning)
    ranked = pd.DataFrame(records).sort_values(
        deciding, ascending=criterion == "bic", kind="stable"
    )
    return MixtureSelection(model, ranked.reset_index(drop=True))
