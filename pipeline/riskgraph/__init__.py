"""Which model is best, how good is it really, and is the difference real?"""

import importlib
from typing import TYPE_CHECKING, Any

from riskgraph import forks as _forks  # noqa: F401 (it must be loaded before any fork)
from riskgraph.version import __version__ as __version__

if TYPE_CHECKING:
    from riskgraph import problems as problems
    from riskgraph.data.data import Data as Data
    from riskgraph.diagnostics.bias_variance import bias_variance as bias_variance
    from riskgraph.diagnostics.capacity_curve import capacity_curve as capacity_curve
    from riskgraph.diagnostics.importance import importance as importance
    from riskgraph.diagnostics.learning_curve import learning_curve as learning_curve
    from riskgraph.diagnostics.stored import open_diagnostic as open_diagnostic
    from riskgraph.diagnostics.structural_risk import structural_risk as structural_risk
    from riskgraph.drop_in.search_cv import GridSearchCV as GridSearchCV
    from riskgraph.drop_in.search_cv import RandomizedSearchCV as RandomizedSearchCV
    from riskgraph.errors import InputError as InputError
    from riskgraph.errors import RunError as RunError
    from riskgraph.evaluation.evaluate import evaluate as evaluate
    from riskgraph.evaluation.permutation import permutation_test as permutation_test
    from riskgraph.evaluation.preview import plan as plan
    from riskgraph.losses.bounded import Bounded as Bounded
    from riskgraph.losses.custom import Score as Score
    from riskgraph.models.presets import prepared as prepared
    from riskgraph.models.search import Grid as Grid
    from riskgraph.models.search import Sample as Sample
    from riskgraph.models.shared_path import SharedPath as SharedPath
    from riskgraph.models.shared_path import register_path as register_path
    from riskgraph.models.stages import Stages as Stages
    from riskgraph.models.tune import Tune as Tune
    from riskgraph.nightly.history import history as history
    from riskgraph.planning.blend import Blend as Blend
    from riskgraph.planning.predictions import Predictions as Predictions
    from riskgraph.planning.threshold import Threshold as Threshold
    from riskgraph.reading.read import read as read
    from riskgraph.report import plots as plots
    from riskgraph.report.export import export_table as export_table
    from riskgraph.report.page import write_report as write_report
    from riskgraph.runs.many_data_sets import compare_runs as compare_runs
    from riskgraph.runs.run import Run as Run
    from riskgraph.runs.run import open as open
    from riskgraph.schemes.bootstrap import Bootstrap as Bootstrap
    from riskgraph.schemes.folds import KFold as KFold
    from riskgraph.schemes.folds import LeaveOneOut as LeaveOneOut
    from riskgraph.schemes.halving import Halving as Halving
    from riskgraph.schemes.holdout import Holdout as Holdout
    from riskgraph.schemes.holdout import Subsample as Subsample
    from riskgraph.schemes.race import Race as Race
    from riskgraph.schemes.same_folds import SameFolds as SameFolds
    from riskgraph.schemes.sequential import Sequential as Sequential
    from riskgraph.schemes.strict import Bates as Bates
    from riskgraph.schemes.strict import ConservativeZ as ConservativeZ
    from riskgraph.stats.rules import Tolerance as Tolerance
    from riskgraph.stats.vc import vc_bound as vc_bound

# Each is imported on first use, so that the command line starts at once.
_HOMES = {
    "Bates": "schemes.strict",
    "Blend": "planning.blend",
    "Bootstrap": "schemes.bootstrap",
    "Bounded": "losses.bounded",
    "ConservativeZ": "schemes.strict",
    "Data": "data.data",
    "Grid": "models.search",
    "GridSearchCV": "drop_in.search_cv",
    "Halving": "schemes.halving",
    "Holdout": "schemes.holdout",
    "InputError": "errors",
    "KFold": "schemes.folds",
    "LeaveOneOut": "schemes.folds",
    "Predictions": "planning.predictions",
    "Race": "schemes.race",
    "RandomizedSearchCV": "drop_in.search_cv",
    "Run": "runs.run",
    "RunError": "errors",
    "SameFolds": "schemes.same_folds",
    "Sample": "models.search",
    "Score": "losses.custom",
    "Sequential": "schemes.sequential",
    "SharedPath": "models.shared_path",
    "Stages": "models.stages",
    "Subsample": "schemes.holdout",
    "Threshold": "planning.threshold",
    "Tolerance": "stats.rules",
    "Tune": "models.tune",
    "bias_variance": "diagnostics.bias_variance",
    "capacity_curve": "diagnostics.capacity_curve",
    "compare_runs": "runs.many_data_sets",
    "evaluate": "evaluation.evaluate",
    "export_table": "report.export",
    "history": "nightly.history",
    "importance": "diagnostics.importance",
    "learning_curve": "diagnostics.learning_curve",
    "open": "runs.run",
    "open_diagnostic": "diagnostics.stored",
    "permutation_test": "evaluation.permutation",
    "plan": "evaluation.preview",
    "plots": "report.plots",
    "prepared": "models.presets",
    "problems": "problems",
    "read": "reading.read",
    "register_path": "models.shared_path",
    "structural_risk": "diagnostics.structural_risk",
    "vc_bound": "stats.vc",
    "write_report": "report.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'riskgraph' has no attribute {name!r}")
    module = importlib.import_module(f"riskgraph.{_HOMES[name]}")
    return module if name in ("plots", "problems") else getattr(module, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
