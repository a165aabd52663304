"""Which model is best, how good is it really, and is the difference real?

A user describes a study (`describe`). Its fits are planned and made (`compute`), and stored (`keep`), and
estimates and tests are drawn from them (`conclude`). `evaluate` and the commands join these (`use`).
"""

import importlib
from typing import TYPE_CHECKING, Any

from riskgraph import forks as _forks  # noqa: F401 (it must be loaded before any fork)
from riskgraph.version import __version__ as __version__

if TYPE_CHECKING:
    from riskgraph.conclude.runs.many_data_sets import compare_runs as compare_runs
    from riskgraph.conclude.runs.run import Run as Run
    from riskgraph.conclude.runs.run import open as open
    from riskgraph.describe import problems as problems
    from riskgraph.describe.data.data import Data as Data
    from riskgraph.describe.derived.blend import Blend as Blend
    from riskgraph.describe.derived.calibration import Calibrate as Calibrate
    from riskgraph.describe.derived.predictions import Predictions as Predictions
    from riskgraph.describe.losses.custom import Score as Score
    from riskgraph.describe.losses.resolve import Bounded as Bounded
    from riskgraph.describe.models.presets import prepared as prepared
    from riskgraph.describe.models.search import Grid as Grid
    from riskgraph.describe.models.search import Sample as Sample
    from riskgraph.describe.models.shared_path import SharedPath as SharedPath
    from riskgraph.describe.models.shared_path import register_path as register_path
    from riskgraph.describe.models.stages import Stages as Stages
    from riskgraph.describe.models.tune import Tune as Tune
    from riskgraph.describe.problems.vc import vc_bound as vc_bound
    from riskgraph.describe.reading.read import read as read
    from riskgraph.describe.schemes.bootstrap import Bootstrap as Bootstrap
    from riskgraph.describe.schemes.folds import KFold as KFold
    from riskgraph.describe.schemes.folds import LeaveOneOut as LeaveOneOut
    from riskgraph.describe.schemes.folds import SameFolds as SameFolds
    from riskgraph.describe.schemes.holdout import Holdout as Holdout
    from riskgraph.describe.schemes.holdout import Subsample as Subsample
    from riskgraph.describe.schemes.selection import Halving as Halving
    from riskgraph.describe.schemes.selection import Race as Race
    from riskgraph.describe.schemes.selection import Tolerance as Tolerance
    from riskgraph.describe.schemes.sequential import Sequential as Sequential
    from riskgraph.describe.schemes.strict import Bates as Bates
    from riskgraph.describe.schemes.strict import ConservativeZ as ConservativeZ
    from riskgraph.errors import InputError as InputError
    from riskgraph.errors import RunError as RunError
    from riskgraph.estimators.threshold import Threshold as Threshold
    from riskgraph.use.diagnostics.bias_variance import bias_variance as bias_variance
    from riskgraph.use.diagnostics.capacity_curve import capacity_curve as capacity_curve
    from riskgraph.use.diagnostics.importance import importance as importance
    from riskgraph.use.diagnostics.learning_curve import learning_curve as learning_curve
    from riskgraph.use.diagnostics.stored import open_diagnostic as open_diagnostic
    from riskgraph.use.diagnostics.structural_risk import structural_risk as structural_risk
    from riskgraph.use.drop_in.search_cv import GridSearchCV as GridSearchCV
    from riskgraph.use.drop_in.search_cv import RandomizedSearchCV as RandomizedSearchCV
    from riskgraph.use.evaluation.evaluate import evaluate as evaluate
    from riskgraph.use.evaluation.permutation import permutation_test as permutation_test
    from riskgraph.use.evaluation.preview import plan as plan
    from riskgraph.use.nightly.history import history as history
    from riskgraph.use.report import plots as plots
    from riskgraph.use.report.export import export_table as export_table
    from riskgraph.use.report.methods import methods_paragraph as methods_paragraph
    from riskgraph.use.report.page import write_report as write_report
    from riskgraph.use.submitting.job import open_job as open_job
    from riskgraph.use.submitting.submit import submit as submit

# Each is imported on first use, so that the command line starts at once.
_HOMES = {
    "Bates": "describe.schemes.strict",
    "Blend": "describe.derived.blend",
    "Bootstrap": "describe.schemes.bootstrap",
    "Calibrate": "describe.derived.calibration",
    "Bounded": "describe.losses.resolve",
    "ConservativeZ": "describe.schemes.strict",
    "Data": "describe.data.data",
    "Grid": "describe.models.search",
    "GridSearchCV": "use.drop_in.search_cv",
    "Halving": "describe.schemes.selection",
    "Holdout": "describe.schemes.holdout",
    "InputError": "errors",
    "KFold": "describe.schemes.folds",
    "LeaveOneOut": "describe.schemes.folds",
    "Predictions": "describe.derived.predictions",
    "Race": "describe.schemes.selection",
    "RandomizedSearchCV": "use.drop_in.search_cv",
    "Run": "conclude.runs.run",
    "RunError": "errors",
    "SameFolds": "describe.schemes.folds",
    "Sample": "describe.models.search",
    "Score": "describe.losses.custom",
    "Sequential": "describe.schemes.sequential",
    "SharedPath": "describe.models.shared_path",
    "Stages": "describe.models.stages",
    "Subsample": "describe.schemes.holdout",
    "Threshold": "estimators.threshold",
    "Tolerance": "describe.schemes.selection",
    "Tune": "describe.models.tune",
    "bias_variance": "use.diagnostics.bias_variance",
    "capacity_curve": "use.diagnostics.capacity_curve",
    "compare_runs": "conclude.runs.many_data_sets",
    "evaluate": "use.evaluation.evaluate",
    "export_table": "use.report.export",
    "history": "use.nightly.history",
    "importance": "use.diagnostics.importance",
    "learning_curve": "use.diagnostics.learning_curve",
    "methods_paragraph": "use.report.methods",
    "open": "conclude.runs.run",
    "open_diagnostic": "use.diagnostics.stored",
    "open_job": "use.submitting.job",
    "permutation_test": "use.evaluation.permutation",
    "plan": "use.evaluation.preview",
    "plots": "use.report.plots",
    "prepared": "describe.models.presets",
    "problems": "describe.problems",
    "read": "describe.reading.read",
    "register_path": "describe.models.shared_path",
    "structural_risk": "use.diagnostics.structural_risk",
    "submit": "use.submitting.submit",
    "vc_bound": "describe.problems.vc",
    "write_report": "use.report.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'riskgraph' has no attribute {name!r}")
    module = importlib.import_module(f"riskgraph.{_HOMES[name]}")
    return module if name in ("plots", "problems") else getattr(module, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
