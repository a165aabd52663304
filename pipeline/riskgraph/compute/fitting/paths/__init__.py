"""The built-in shared paths."""

from riskgraph.compute.fitting.paths.boosters import CatBoostPath, LightGBMPath, XGBoostPath
from riskgraph.compute.fitting.paths.elastic_net import ElasticNetPath
from riskgraph.compute.fitting.paths.ensemble import AdaBoostPath, GradientBoostingPath, HistogramBoostingPath
from riskgraph.compute.fitting.paths.iterates import EpochsPath, StagedPath
from riskgraph.compute.fitting.paths.naive_bayes import GaussianNBPath
from riskgraph.compute.fitting.paths.neighbours import NeighboursPath
from riskgraph.compute.fitting.paths.per_target import PerTargetPath
from riskgraph.compute.fitting.paths.ridge import RidgePath
from riskgraph.compute.fitting.paths.survival import HazardsPath, SurvivalBoostingPath
from riskgraph.compute.fitting.paths.svm import SVMPath
from riskgraph.compute.fitting.paths.trees import ForestPath, TreePath
from riskgraph.describe.models.shared_path import SharedPath

_BOOSTING = (
    GradientBoostingPath(),
    HistogramBoostingPath(),
    AdaBoostPath(),
    LightGBMPath(),
    XGBoostPath(),
    CatBoostPath(),
)
BUILT_IN_PATHS: tuple[SharedPath, ...] = (
    RidgePath(),
    ElasticNetPath(),
    NeighboursPath(),
    *_BOOSTING,
    *map(PerTargetPath, _BOOSTING),
    ForestPath(),
    TreePath(),
    SVMPath(),
    GaussianNBPath(),
    *map(HazardsPath, (HistogramBoostingPath(), LightGBMPath(), XGBoostPath(), CatBoostPath())),
    SurvivalBoostingPath(),
    EpochsPath(),
    StagedPath(),
)


def runs_own_code(path: SharedPath) -> bool:
    """Whether the user's code gets the target. The libraries' estimators flatten a column themselves."""
    return isinstance(path, EpochsPath | StagedPath) or type(path) not in map(type, BUILT_IN_PATHS)
