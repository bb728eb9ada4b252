"""The tables and notes of a factor model and of a mixture."""

from typing import Any

import numpy as np

from loadstone._data.table import name_columns
from loadstone._export.summary import Summary, factor_labels, feature_labels, index_table, size_of

_SALIENT = 0.3


def _common_notes(model: Any, noise_variance: Any) -> list[str]:
    notes = [] if getattr(model, "converged_", True) else ["The fit did not converge."]
    if (noise_variance == 0).any():
        constant = name_columns(
            getattr(model, "feature_names_in_", None), np.flatnonzero(noise_variance == 0)
        )
        notes.append(f"Constant, and left out: {constant}.")
    return notes


def summarise_factors(model: Any, indices: Any) -> Summary:
    import pandas as pd

    factors, explained = factor_labels(model.n_components_), model.variance_explained_
    share = explained / model._n_varying()
    tables = {
        "loadings": pd.DataFrame(model.loadings_, feature_labels(model), factors).assign(
            communality=model.communalities_, uniqueness=model.uniquenesses_
        ),
        "factors": pd.DataFrame(
            [explained, share, np.cumsum(share), model.factor_determinacy_],
            ["variance", "share", "cumulative", "determinacy"],
            factors,
        ),
    }
    if not np.array_equal(model.factor_correlation_, np.eye(len(factors))):
        tables["factor_correlation"] = pd.DataFrame(model.factor_correlation_, factors, factors)
    notes = _common_notes(model, model.noise_variance_) + _factor_notes(model, factors)
    if indices is None:
        notes.append("The model holds no moments. For fit indices, call summary(X).")
    else:
        tables["fit_indices"] = index_table(indices, notes)
    method = f" ({model._method})" if model._method else ""
    rotation = model._rotation or "Unrotated"
    title = f"Factor analysis{method}: {size_of(model)}, q = {len(factors)}\n{rotation}"
    return Summary(title, tables, notes)


def _factor_notes(model: Any, factors: list[str]) -> list[str]:
    notes, p, q = [], model._n_varying(), len(factors)
    if (p - min(p, q)) ** 2 < p + q and model._method not in ("bayes", "lasso"):
        notes.append("The model is not identified: other loadings fit as well.")
    if model._moments and model._moments.kind == "polychoric":
        notes.append(
            "Loadings are of the normal variables behind the items, and "
            "determinacy is of the scores from the answers."
        )
    if not model._beats_independence:
        notes.append("The data support no factors: independent features fit as well.")
    if model._rotation and not model._rotation_converged:
        notes.append("The rotation did not converge.")
    for dependent in model._dependent[:5]:
        columns = name_columns(getattr(model, "feature_names_in_", None), dependent)
        notes.append(f"Linearly dependent: {columns}.")
    heywood = np.flatnonzero(model.uniquenesses_ <= model._bound * (1 + 1e-6))
    if heywood.size:
        columns = name_columns(getattr(model, "feature_names_in_", None), heywood)
        notes.append(f"Heywood case: the uniqueness of {columns} is at its bound.")
    few = np.count_nonzero(np.abs(model.loadings_) >= _SALIENT, axis=0) < 3
    # Among very many features, small loadings add up to a well-determined factor.
    weak = few & ((model.factor_determinacy_ < 0.9) | (model.variance_explained_ < 3))
    if weak.any():
        listed = ", ".join(np.array(factors)[weak])
        notes.append(f"Weak, with fewer than three loadings of {_SALIENT} or more: {listed}.")
    return notes


def summarise_mixture(model: Any) -> Summary:
    import pandas as pd

    count, q, _ = model.components_.shape
    varying = model.noise_variance_[0] > 0
    common = np.square(model.components_).sum(axis=1)[:, varying]
    communality = common / (common + model.noise_variance_[:, varying])
    table = pd.DataFrame({"weight": model.weights_})
    if hasattr(model, "n_factors"):
        table["mean_communality"] = communality.mean(axis=1)
    notes = _common_notes(model, model.noise_variance_[0])
    if np.isfinite(model.degrees_of_freedom_).any():
        table["degrees_of_freedom"] = model.degrees_of_freedom_
    tables = {"components": table, "means": pd.DataFrame(model.means_.T, feature_labels(model))}
    if model._online:
        notes[:] = [note for note in notes if "converge" not in note]
        notes.append("Fitted by mini-batches. For the likelihood of any rows, call score or bic.")
    elif hasattr(model, "loglike_"):
        n, total, free = model._n_samples, model.loglike_[-1], model._n_parameters()
        table.insert(1, "rows", n * model.weights_)
        values = {
            "logl": total,
            "npar": free,
            "aic": 2 * free - 2 * total,
            "bic": np.log(n) * free - 2 * total,
        }
        tables["fit_indices"] = pd.DataFrame({"value": values})
        if (small := np.flatnonzero(table["rows"] < 2 * (q + 2))).size:
            notes.append(f"Too few rows for their parameters: components {small[:20].tolist()}.")
    name, kind = model._title()
    return Summary(f"{name}: {size_of(model)}\nK = {count}, {kind}", tables, notes)
