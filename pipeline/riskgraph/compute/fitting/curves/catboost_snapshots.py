"""CatBoost a few rounds at a time. Each fit goes on from the snapshot of the one before."""

import pickle
import tempfile
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import is_classifier

from riskgraph.compute.fitting.curves.training import Start, Training
from riskgraph.compute.fitting.paths.boosters import CatBoostPath
from riskgraph.compute.fitting.paused import Shared
from riskgraph.compute.fitting.uncut import bytes_of, to_read
from riskgraph.describe.models.shared_path import Answers

# Each fit bins the rows again, and computes the statistics of their categories.
_FIRST_SIZE, _GROWTH = 64, 1.4
_OF_THE_SUM = ("RMSE", "MAE", "Huber", "Quantile", "Logloss", "MultiClass")
_OF_ITS_EXPONENTIAL = ("Poisson", "Tweedie")


class CatBoostTraining(Training):
    @staticmethod
    def accepts(start: Start) -> bool:
        if not isinstance(start.path, CatBoostPath) or start.arguments.keys() - {"sample_weight"}:
            return False
        # Under other losses, a prediction is another function of the trees' sum.
        loss = start.estimator.get_params().get("loss_function")
        return loss is None or loss.partition(":")[0] in (*_OF_THE_SUM, *_OF_ITS_EXPONENTIAL)

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        # While it is paused, it has the test rows in CatBoost's own form, and their sums.
        self.size += sum(map(bytes_of, start.tests)) * 2 // 3
        self._snapshot = b""
        self._fitted: Any = None

    def passes(self) -> Iterator[list[Answers]]:
        import catboost

        start, done = self.start, 0
        sums: list[Any] = [0.0] * len(start.tests)
        for step in start.steps:
            if self._fitted is None or step > self._fitted.tree_count_:
                wanted = self.next_size(_GROWTH, is_warm=True) if done else _FIRST_SIZE
                self.trained = min(max(wanted, step), start.steps[-1]) if start.may_stop else start.steps[-1]
                self._train_to(self.trained)
            if not done:
                categories = self._fitted.get_cat_feature_indices()
                tests = [
                    catboost.Pool(to_read(each), cat_features=categories, thread_count=1)
                    for each in start.tests
                ]
            # Only a range that begins at the first tree includes the model's constant.
            added = {"ntree_start": done, "ntree_end": step, "thread_count": 1}
            sums = [
                total + self._fitted.predict(test, prediction_type="RawFormulaVal", **added)
                for total, test in zip(sums, tests, strict=True)
            ]
            done = step
            yield list(map(self._answers, sums))

    def answers_at(self, step: int) -> list[Answers]:
        path = self.start.path
        assert isinstance(path, CatBoostPath)
        return [next(path.answer(self._fitted, [step], to_read(test))) for test in self.start.tests]

    def model(self) -> Shared:
        path, fitted = self.start.path, self._fitted
        assert isinstance(path, CatBoostPath)
        return Shared(lambda step, test: next(path.answer(fitted, [step], test)), len(pickle.dumps(fitted)))

    def _answers(self, sums: np.ndarray) -> Answers:
        if not is_classifier(self._fitted):
            has_log_link = str(self._fitted.get_params().get("loss_function")).startswith(_OF_ITS_EXPONENTIAL)
            return {"predict": np.exp(sums) if has_log_link else sums}
        probabilities = softmax(sums, axis=1) if sums.ndim == 2 else expit(np.column_stack([-sums, sums]))
        labels = np.asarray(self._fitted.classes_)[probabilities.argmax(axis=1)]
        return {"predict": labels, "predict_proba": probabilities}

    def _train_to(self, iterations: int) -> None:
        """A fit from `init_model` would draw other random numbers than one long fit does."""
        start = self.start
        with tempfile.TemporaryDirectory(prefix="riskgraph-") as folder:
            file = Path(folder, "snapshot")
            if self._snapshot:
                file.write_bytes(self._snapshot)
            self._fitted = deepcopy(start.estimator).set_params(
                iterations=iterations, allow_writing_files=True, train_dir=folder
            )
            self._fitted.fit(
                to_read(start.X), start.y, save_snapshot=True, snapshot_file=str(file), **start.arguments
            )
            snapshot = file.read_bytes()
        # The model holds the trees once more.
        self.size += 2 * (len(snapshot) - len(self._snapshot))
        self._snapshot = snapshot
