"""Every public attribute and method of the models in released files.

Run as a script under the release that wrote a format, it stores what that format's files give:

    python tests/pinned.py 2
"""

import copy
import dataclasses
import json
import sys
import warnings

import numpy as np
import pandas as pd

import loadstone as ls
from datasets import DATA
from estimators import spec_of
from saved_models import HOLES, X

ROW_METHODS = [
    *("transform", "posterior", "factor_scores", "score_samples", "predict", "predict_proba"),
    *("impute", "denoise", "log_likelihood", "sample_imputations"),
]
TABLE_METHODS = ["score", "aic", "bic", "fit_indices", "residual_correlations"]
PLAIN_METHODS = [
    *("summary", "get_covariance", "get_precision", "get_feature_names_out", "get_params"),
    *("residuals", "sample"),
]
# These make another model.
UNPINNED = {"fit", "fit_transform", "fit_predict", "partial_fit", "from_parameters"}


def calls_of(model):
    """By name, functions that give what a user can read from the model."""
    is_structure, is_named = isinstance(model, ls.SEM), hasattr(model, "feature_names_in_")
    whole, holed = (rows.assign(v7=X.v7 > 1) if is_structure else rows for rows in (X, HOLES))
    whole, holed = (rows if is_named else rows.to_numpy() for rows in (whole, holed))
    y = {"CCA": (X**2).iloc[:, :3], "PLS": X.v0**2}.get(type(model).__name__)
    calls = {
        "inverse_transform": lambda m: m.inverse_transform(np.ones((2, m.n_components_))),
        "decomposition_scores": lambda m: m.decomposition_scores(whole),
        "modification_indices": lambda m: m.modification_indices(holed).head(5),
        "rotate": lambda m: m.rotate("varimax").loadings_,
        "bootstrap": lambda m: m.bootstrap(whole, 3),
    }
    calls |= {name: lambda m, name=name: getattr(m, name)() for name in PLAIN_METHODS}
    for label, rows in {"": whole, " with holes": holed}.items():
        for name in ROW_METHODS:
            calls[name + label] = lambda m, name=name, rows=rows: getattr(m, name)(rows[:4])
        for name in TABLE_METHODS:
            arguments = [rows] if y is None else [rows, y]
            calls[name + label] = lambda m, name=name, given=arguments: getattr(m, name)(*given)
    methods = spec_of(model).methods | {"get_params"}
    calls = {name: call for name, call in calls.items() if name.split()[0] in methods}
    for name in dir(model):
        if not (name.startswith("_") or callable(getattr(type(model), name, None))):
            calls[name] = lambda m, name=name: getattr(m, name)
    return calls


def plain(value):
    """As JSON holds it."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return plain(
            value.to_frame().to_dict("split") if value.ndim == 1 else value.to_dict("split")
        )
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return copy.deepcopy(value).random()
    if isinstance(value, ls.FactorAnalysis):
        return plain(value.loadings_)
    if dataclasses.is_dataclass(value):
        return plain(vars(value))
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return float(f"{value:.12g}") if isinstance(value, float) else value


def result_of(call, path):
    """Each call gets a model of its own, since drawing moves a random state on."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return plain(call(ls.load(path)))
        except (ValueError, AttributeError):
            return "refused"


if __name__ == "__main__":
    folder = DATA / f"format-{sys.argv[1]}"
    with (folder / "pinned.jsonl").open("x", encoding="utf-8") as file:
        for path in sorted(folder.glob("*.npz")):
            calls = calls_of(model := ls.load(path))
            if unlisted := spec_of(model).methods - calls.keys() - UNPINNED:
                raise NotImplementedError(f"No call is listed for {sorted(unlisted)}.")
            for name, call in calls.items():
                print(json.dumps([path.stem, name, result_of(call, path)]), file=file)
