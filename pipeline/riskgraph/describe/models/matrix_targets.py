"""Which estimators take a matrix of targets as it is, and which need a fit for each target."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from riskgraph.describe.data.targets import CLASSES, TargetKind
from riskgraph.describe.models.boosters import aliases
from riskgraph.describe.models.stages import BOOSTER_ROUNDS
from riskgraph.errors import refuse
from riskgraph.estimators.layers import innermost, is_search, layers, transforms_target
from riskgraph.estimators.per_target import PerTarget

# Their tags deny it, yet the first take a matrix, and the others do if their `estimator` does.
_UNTAGGED = ("MLPRegressor", "StackingClassifier", "FrozenEstimator")
_HOLDERS = ("BaggingRegressor", "RFE", "RFECV")
_CATBOOST_LOSSES = ("MultiRMSE", "MultiLogloss", "MultiCrossEntropy")


def presets_per_target(kind: TargetKind) -> tuple[str, ...]:
    return ("svm", "boosting", *BOOSTER_ROUNDS, *["linear"] * (kind.single is CLASSES))


def fits_each_target(learner: Any, kind: TargetKind) -> bool:
    """Whether an estimator, or a preset, makes a fit for each target."""
    if isinstance(learner, str):
        return learner in presets_per_target(kind)
    inner = innermost(learner)
    is_one_by_one = type(inner).__module__.startswith(("sklearn.multi", "xgboost"))
    return is_one_by_one or any(isinstance(layer, PerTarget) for _, layer in layers(learner))


def check_takes_matrix(argument: str, estimator: Any, kind: TargetKind) -> None:
    """Refuses one that is known to take a single target. A user's own class is given the benefit of doubt."""
    if any(isinstance(layer, PerTarget) or _may_join_targets(layer) for _, layer in layers(estimator)):
        return
    learner, classifies = innermost(estimator), kind.single is CLASSES
    package, name = type(learner).__module__.partition(".")[0], type(learner).__name__
    if package == "sklearn" and (is_search(learner) or name in _HOLDERS):
        if not isinstance(learner.estimator, Pipeline):  # whose last step a search may replace
            check_takes_matrix(argument, learner.estimator, kind)
        return
    wrapper = f"MultiOutput{'Classifier' if classifies else 'Regressor'}"
    way_out = (
        f"Pass sklearn.multioutput.{wrapper}({name}(...)), and in a grid write estimator__ before a name."
    )
    if package == "catboost":
        losses = [learner.get_params().get(each) for each in aliases(package, "loss_function")]
        if any(map(_is_loss_of_several, filter(None, losses))):
            return
        way_out = f"Give it loss_function={'MultiLogloss' if classifies else 'MultiRMSE'!r}."
    elif package != "lightgbm" and (package != "sklearn" or _sklearn_takes_matrix(learner)):
        return
    raise refuse(argument, "an estimator that takes several targets", name, way_out)


def _sklearn_takes_matrix(learner: Any) -> bool:
    if type(learner).__name__ in _UNTAGGED:
        return True
    tags = get_tags(learner)
    return bool(tags.target_tags.multi_output or (tags.classifier_tags and tags.classifier_tags.multi_label))


def _is_loss_of_several(loss: Any) -> bool:
    """Of CatBoost. A user's own objective may be."""
    return not isinstance(loss, str) or loss.startswith(_CATBOOST_LOSSES)


def _may_join_targets(layer: Any) -> bool:
    """As the first principal component of the targets does."""
    transformer = layer.transformer if transforms_target(layer) else None
    return transformer is not None and not type(transformer).__module__.startswith("sklearn.preprocessing")
