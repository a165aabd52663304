"""The built-in shared paths."""

from riskgraph.fitting.paths.ada_boost import AdaBoostPath
from riskgraph.fitting.paths.catboost_rounds import CatBoostPath
from riskgraph.fitting.paths.forest import ForestPath
from riskgraph.fitting.paths.gradient_boosting import GradientBoostingPath, HistogramBoostingPath
from riskgraph.fitting.paths.iterates import EpochsPath, StagedPath
from riskgraph.fitting.paths.lightgbm_rounds import LightGBMPath
from riskgraph.fitting.paths.naive_bayes import GaussianNBPath
from riskgraph.fitting.paths.neighbours import NeighboursPath
from riskgraph.fitting.paths.ridge import RidgePath
from riskgraph.fitting.paths.svm import SVMPath
from riskgraph.fitting.paths.xgboost_rounds import XGBoostPath
from riskgraph.models.shared_path import SharedPath

BUILT_IN_PATHS: tuple[SharedPath, ...] = (
    RidgePath(),
    NeighboursPath(),
    GradientBoostingPath(),
    HistogramBoostingPath(),
    AdaBoostPath(),
    LightGBMPath(),
    XGBoostPath(),
    CatBoostPath(),
    ForestPath(),
    SVMPath(),
    GaussianNBPath(),
    EpochsPath(),
    StagedPath(),
)


def runs_own_code(path: SharedPath) -> bool:
    """Whether the user's code gets the target. The libraries' estimators flatten a column themselves."""
    return isinstance(path, EpochsPath | StagedPath) or type(path) not in map(type, BUILT_IN_PATHS)
