"""Fitted models of every kind. Run as a script, it writes the present format's sample files."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

import loadstone as ls
from datasets import DATA, blanked, named, two_factors
from loadstone._export.storage import FORMAT

X = named(two_factors() + np.repeat([0, 3], 150)[:, None]).round().rename(columns={"v1": "年齢"})
HOLES = X + blanked(np.zeros(X.shape), 0.1)
TARGET = np.kron(np.where(np.eye(2), np.nan, 0), np.ones((4, 1)))

KINDS = {
    "factors": lambda: ls.FactorAnalysis(2, rotation="oblimin", scores="bartlett").fit(X),
    "holes": lambda: ls.FactorAnalysis().fit(HOLES).partial_fit(HOLES),
    "target": lambda: ls.FactorAnalysis(
        2, method="minres", rotation=ls.Rotation("target", target=TARGET)
    ).fit(HOLES),
    "ordinal": lambda: ls.FactorAnalysis(2).fit(ls.polychoric(X, ordinal=["v0", "v2"])),
    "by hand": lambda: ls.FactorAnalysis.from_parameters(np.eye(2, 8), np.ones(8)),
    "seeded": lambda: (
        ls.FactorAnalysis(
            1, noise_variance_init=pd.Series(np.ones(8)), random_state=np.random.RandomState(3)
        )
        .fit(X)
        .set_output(transform="pandas")
    ),
    "mixture": lambda: ls.MixtureOfFactorAnalyzers(2, random_state=np.random.default_rng(1)).fit(X),
    "mini-batches": lambda: (
        ls.MixtureOfFactorAnalyzers(2, degrees_of_freedom="fit").partial_fit(X).partial_fit(HOLES)
    ),
    "structure": lambda: ls.SEM(
        "f =~ v0 + a*v2 + v3 + v4; f ~ v5; b := 2*a", "v7", "loadings", estimator="MLR"
    ).fit(HOLES.assign(v7=X.v7 > 1)),
    "pca": lambda: ls.PCA(2, rotation="promax").fit(HOLES),
    "bayes": lambda: ls.BayesianFactorAnalysis(prior="spike_and_slab").fit(X),
    "sparse factors": lambda: ls.SparseFactorAnalysis(2).fit(HOLES),
    "sparse pca": lambda: ls.SparsePCA(2).fit(X),
    "cca": lambda: ls.CCA(2).fit(X, (X**2).iloc[:, :3]),
    "pls": lambda: ls.PLS(2).fit(HOLES, X.v0**2),
    "categories": lambda: ls.CorrespondenceAnalysis(multiple=True).fit(HOLES),
    "ica": lambda: ls.ICA(3).fit(X),
    "gaussians": lambda: ls.GaussianMixture(2).fit(HOLES),
    "imputer": lambda: ls.FactorImputer(2).fit(HOLES),
}


@cache
def fitted(kind):
    with warnings.catch_warnings(action="ignore"):
        return KINDS[kind]()


def scores_of(model):
    if isinstance(model, ls.ICA):
        return model.transform(X)
    if isinstance(model, ls.GaussianMixture):
        return model.predict_proba(HOLES)
    if isinstance(model, ls.SEM):
        return model.transform(HOLES.assign(v7=X.v7 > 1))
    return np.asarray(
        model.transform(HOLES if hasattr(model, "feature_names_in_") else HOLES.values)
    )


if __name__ == "__main__":
    (folder := DATA / f"format-{FORMAT}").mkdir(exist_ok=True)
    for kind in KINDS:
        if not (path := folder / f"{kind.replace(' ', '-')}.npz").exists():
            ls.save(fitted(kind), path)
            np.savetxt(path.with_suffix(".txt"), scores_of(fitted(kind))[:3])
