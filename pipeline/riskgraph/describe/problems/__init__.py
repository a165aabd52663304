"""Problems whose truth is known, and the capacity of model families."""

from riskgraph.describe.problems.base import Problem
from riskgraph.describe.problems.capacity import find_shattered, vc_dimension
from riskgraph.describe.problems.continuous import (
    Friedman,
    GaussianClasses,
    Linear,
    LogisticThreshold,
    MixtureDensity,
    Polynomial,
)
from riskgraph.describe.problems.custom import Custom
from riskgraph.describe.problems.finite import Finite
from riskgraph.describe.problems.vc import vc_sample_size
from riskgraph.estimators.table_learner import TableLearner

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
