"""The parts that models of several families held."""

from typing import Any

from loadstone._data.moments import Moments
from loadstone._exploratory.polychoric import PolychoricMoments
from loadstone._exploratory.rotation import Rotation
from loadstone._models.penalty import PenaltyPath


class Saved(dict[str, Any]):
    """The attributes of an object, and the name of its class."""

    def __init__(self, kind: str, attributes: dict[str, Any]) -> None:
        super().__init__(attributes)
        self.kind = kind


def plain(setting: Any) -> Any:
    return Rotation(**setting) if isinstance(setting, Saved) else setting


def moments_of(old: Saved | None) -> Any:
    if old is None:
        return None
    fields = {
        name: old[name] for name in ("covariance", "n_samples", "mean", "ddof", "feature_names")
    }
    fields |= {
        "efficiency": old.get("_efficiency", 1.0),
        "log_likelihoods": old.get("_likelihoods"),
    }
    if old.kind == "Moments":
        return Moments.from_fields(fields | {"kind": old.get("kind", "complete")})
    fields |= {
        name.lstrip("_"): old[name]
        for name in ("categories", "thresholds", "_centres", "_spreads", "_smoothed")
    }
    return PolychoricMoments.from_fields(fields | {"keeps_labels": False})


def path_of(old: Saved) -> PenaltyPath:
    return PenaltyPath(old["alpha_"], old["_path"])
