"""The presets of several numbers, and of several labels."""

from typing import Any

from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor

from riskgraph.describe.models.preset_grids import supervised


def of_several(classifies: bool, rows: int) -> dict[str, tuple[Any, dict[str, list]]]:
    found, wrap = supervised(classifies, rows), MultiOutputClassifier if classifies else MultiOutputRegressor
    for name in ("svm", "boosting", *["linear"] * classifies):
        estimator, grid = found[name]
        found[name] = wrap(estimator), {f"estimator__{key}": values for key, values in grid.items()}
    return found
