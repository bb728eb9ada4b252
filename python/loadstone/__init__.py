"""Fast factor analysis and mixtures of factor analyzers, right by default."""

from importlib.metadata import version

from loadstone import plot
from loadstone._adequacy import adequacy
from loadstone._factor_analysis import FactorAnalysis
from loadstone._gaussian_mixture import GaussianMixture
from loadstone._imputer import FactorImputer
from loadstone._linear.cca import CCA
from loadstone._linear.correspondence import CorrespondenceAnalysis
from loadstone._linear.factors import BayesianFactorAnalysis, SparseFactorAnalysis
from loadstone._linear.ica import ICA
from loadstone._linear.pca import PCA
from loadstone._linear.pls import PLS
from loadstone._linear.sparse_pca import SparsePCA
from loadstone._mixture import MixtureOfFactorAnalyzers
from loadstone._mixture_selection import MixtureSelection, select_mixture
from loadstone._moments import Moments
from loadstone._native import instruction_set
from loadstone._onnx import to_onnx
from loadstone._polychoric import polychoric
from loadstone._reliability import congruence, reliability
from loadstone._report import report
from loadstone._rotation import Rotation, rotate
from loadstone._sem.estimator import SEM
from loadstone._sem.tokens import ModelSyntaxError
from loadstone._sem.tools import compare, to_syntax
from loadstone._sources.chunks import Chunks
from loadstone._sources.scan import scan
from loadstone._storage import load, save
from loadstone._suggestion import suggest_n_factors
from loadstone._warnings import DataWarning, HeywoodWarning, IdentificationWarning

__version__ = version("loadstone")

__all__ = [
    "CCA",
    "ICA",
    "PCA",
    "PLS",
    "SEM",
    "BayesianFactorAnalysis",
    "Chunks",
    "CorrespondenceAnalysis",
    "DataWarning",
    "FactorAnalysis",
    "FactorImputer",
    "GaussianMixture",
    "HeywoodWarning",
    "IdentificationWarning",
    "MixtureOfFactorAnalyzers",
    "MixtureSelection",
    "ModelSyntaxError",
    "Moments",
    "Rotation",
    "SparseFactorAnalysis",
    "SparsePCA",
    "adequacy",
    "compare",
    "congruence",
    "instruction_set",
    "load",
    "plot",
    "polychoric",
    "reliability",
    "report",
    "rotate",
    "save",
    "scan",
    "select_mixture",
    "suggest_n_factors",
    "to_onnx",
    "to_syntax",
]
