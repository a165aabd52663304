"""Fits a plan's training sets in this process, and holds every output to scikit-learn's own."""

import pickle

import numpy as np
from sklearn.base import clone

from riskgraph.compute.fitting.fitter import Fitter
from riskgraph.compute.fitting.result import unpacked
from riskgraph.compute.fitting.sharing import plan_sharing
from riskgraph.compute.fitting.surroundings import surroundings
from riskgraph.compute.fitting.workload import Extent, make_workload
from riskgraph.compute.planning.plan import make_plan
from riskgraph.compute.planning.study import make_study
from riskgraph.describe.models.keying.fingerprint import Fingerprints

METHODS = {"prediction": "predict", "probability": "predict_proba", "decision": "decision_function"}


class OnOneSet:
    """The results of some fits on one training set, side by side."""

    def __init__(self, results, rows, truth):
        sound = [each for each in results if each.failure is None]
        self.recipes = [each.recipe for each in sound]
        self.outputs = [
            unpacked([each.outputs[test] for each in sound], len(tested), truth)
            for test, tested in enumerate(rows.tests if sound else ())
        ]
        self.by_path = {each.recipe for each in results if each.by_path}
        self.failures = {each.recipe: each.failure for each in results if each.failure}
        self.path_errors = {each.recipe: each.path_error for each in results if each.path_error}


class WholePlan:
    def __init__(self, data, models, **options):
        self.index = make_plan(make_study(data, models, **options)).index
        sharing = plan_sharing(dict(enumerate(self.index.recipes)), Fingerprints(), True)
        self._sent = pickle.dumps(make_workload(self.index, sharing).parts())
        self.trains = [number for number, each in enumerate(self.index.training_sets) if each.tests]
        self.recipes = list(range(len(self.index.recipes)))

    def workload(self):
        """As a new worker gets it."""
        return pickle.loads(self._sent).joined()

    def fit(self, trains=None, recipes=None, workload=None):
        workload, results = workload or self.workload(), {}
        groups = workload.sharing.groups(recipes or self.recipes, frozenset(), 1000)
        with surroundings(workload.sharing.sklearn_config):
            for train in trains or self.trains:
                rows = self.index.training_rows(train)
                fitter = Fitter(workload, rows, {})
                found = [result for group in groups for result in fitter.fit(group, False, Extent())]
                results[train] = OnOneSet(found, rows, workload.table.truth)
        return results

    def fit_without_cutting(self, monkeypatch):
        """The results, and the training sets for which no path that spans them did all."""
        cut, prepare = set(), Fitter._prepared
        with monkeypatch.context() as patch:
            patch.setattr(
                Fitter, "_prepared", lambda self, group: cut.add(self._rows.number) or prepare(self, group)
            )
            return self.fit(), cut

    def check(self, results):
        table = self.index.table
        for train, result in results.items():
            assert (result.failures, result.path_errors) == ({}, {})
            rows = self.index.training_rows(train)
            positions = rows.train.positions()
            for place, number in enumerate(result.recipes):
                recipe = self.index.recipes[number]
                weights = (
                    {recipe.weight_argument: table.truth.weights[positions]} if recipe.weight_argument else {}
                )
                fitted = clone(recipe.estimator).fit(
                    table.source.take(positions), table.y[positions], **weights
                )
                for test, outputs in zip(rows.tests, result.outputs, strict=True):
                    _check_outputs(outputs[place], fitted, table.source.take(test.positions()), table.truth)

    def assert_same_bits_in_any_order(self):
        together = self.fit()
        for recipes in [[self.recipes[0]], self.recipes[::-1]]:
            for train, result in self.fit(self.trains[::-2], recipes).items():
                places = [together[train].recipes.index(recipe) for recipe in result.recipes]
                for ours, theirs in zip(result.outputs, together[train].outputs, strict=True):
                    assert ours.pack() == theirs[places].pack()


def _check_outputs(outputs, fitted, X, truth):
    assert {name for name, _ in outputs.items()} == {
        n for n, method in METHODS.items() if hasattr(fitted, method)
    }
    for name, ours in outputs.items():
        theirs = getattr(fitted, METHODS[name])(X)
        if name == "prediction" and truth.class_count:
            np.testing.assert_array_equal(truth.labels(ours), theirs)
        elif not truth.class_count or len(fitted.classes_) == truth.class_count:
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-7 * np.abs(theirs).max())
