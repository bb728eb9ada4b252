"""Factor analyses, and the imputer."""

from loadstone._common.value import Value
from loadstone._export.legacy.shared import Saved, moments_of, path_of, plain
from loadstone._models.factor.imputer import Imputation
from loadstone._models.factor.value import (
    BayesianFactors,
    Extraction,
    RotatedFactors,
    SparseFactors,
    Turn,
)
from loadstone._models.gaussian import FactorGaussian


def value_of(old: Saved) -> Value:
    return (
        Imputation(_factors_of(old["model_"])) if old.kind == "FactorImputer" else _factors_of(old)
    )


def _factors_of(old: Saved) -> RotatedFactors:
    components, turn, extraction = old["components_"], None, None
    if old.get("_unrotated") is not None:
        components = old["_unrotated"]
        matrices = old["rotation_matrix_"], old["factor_correlation_"]
        turn = Turn(*matrices, plain(old.get("_rotation")), old.get("_rotation_converged", True))
    if old.get("_method"):
        extraction = Extraction(
            old["_method"],
            old["_variance"],
            old.get("_bound", 0.0),
            old.get("_beats_independence", True),
            list(old.get("_dependent", [])),
            old.get("_evidence", 0.0),
        )
    unrotated = FactorGaussian(old["mean_"], components, old["noise_variance_"])
    parts = unrotated, turn, extraction, moments_of(old.get("_moments"))
    if old.kind == "BayesianFactorAnalysis":
        return BayesianFactors(
            *parts, old["lower_bounds_"], old.get("inclusion_"), old["_is_isotropic"]
        )
    if old.kind == "SparseFactorAnalysis":
        return SparseFactors(*parts, path_of(old))
    return RotatedFactors(*parts)
