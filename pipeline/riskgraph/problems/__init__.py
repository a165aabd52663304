"""Problems whose truth is known, and the capacity of model families."""

from riskgraph.problems.base import Problem
from riskgraph.problems.capacity import vc_dimension
from riskgraph.problems.custom import Custom
from riskgraph.problems.finite import Finite
from riskgraph.problems.gaussian import GaussianClasses, MixtureDensity
from riskgraph.problems.regression import Friedman, Linear, Polynomial
from riskgraph.problems.shattering import find_shattered
from riskgraph.problems.table_learner import TableLearner
from riskgraph.problems.threshold import LogisticThreshold
from riskgraph.stats.vc import vc_sample_size

__all__ = [
    "Custom",
    "Finite",
    "Friedman",
    "GaussianClasses",
    "Linear",
    "LogisticThreshold",
    "MixtureDensity",
    "Polynomial",
    "Problem",
    "TableLearner",
    "find_shattered",
    "vc_dimension",
    "vc_sample_size",
]

# What a workflow can name as its data.
NAMED: dict[str, type[Problem]] = {
    "custom": Custom,
    "finite": Finite,
    "friedman": Friedman,
    "gaussian_classes": GaussianClasses,
    "linear": Linear,
    "logistic_threshold": LogisticThreshold,
    "mixture_density": MixtureDensity,
    "polynomial": Polynomial,
}
