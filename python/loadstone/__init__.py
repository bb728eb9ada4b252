"""Fast factor analysis, right by default."""

from importlib.metadata import version

from loadstone._factor_analysis import FactorAnalysis
from loadstone._moments import Moments
from loadstone._native import instruction_set
from loadstone._warnings import DataWarning, HeywoodWarning, IdentificationWarning

__version__ = version("loadstone")

__all__ = [
    "DataWarning",
    "FactorAnalysis",
    "HeywoodWarning",
    "IdentificationWarning",
    "Moments",
    "instruction_set",
]
