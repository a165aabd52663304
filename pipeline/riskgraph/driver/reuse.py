"""Moves fits between a ledger and the cache."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from riskgraph.driver.procedure import Procedure
from riskgraph.engine.runnable import RunnablePlan
from riskgraph.fitting.job_result import JobResult
from riskgraph.fitting.sharing import RecipeSteps
from riskgraph.losses.outputs import Outputs
from riskgraph.planning.split_index import Job
from riskgraph.planning.status import Status
from riskgraph.store.cache_entry import MODEL, CacheEntry

if TYPE_CHECKING:
    from riskgraph.store.cache import FitCache

Rounds = list[tuple[Procedure, list[Job]]]


def remember(cache: "FitCache", plan: RunnablePlan, result: JobResult) -> None:
    index, entries = plan.index, plan.recipes.sharing.entries
    training_set = index.training_sets[result.train]
    places = [place for place, recipe in enumerate(result.recipes) if index.recipes[recipe].is_cacheable]
    keys = {
        recipe: training_set.fit_key(
            recipe, (recipe in result.by_path and entries[recipe].path_key) or entries[recipe].recipe.key
        )
        for recipe in (result.recipes[place] for place in places)
    }

    def add(test: bytes, recipes: list[int], output_mask: int, packed: bytes) -> None:
        fits, seconds = [keys[r] for r in recipes], [result.seconds[r] for r in recipes]
        warnings = [result.warnings.get(r, "") for r in recipes]
        cache.add(CacheEntry(training_set.key, test, fits, seconds, warnings, output_mask, packed))

    for rows, outputs in zip(training_set.tests, result.outputs, strict=True) if keys else ():
        cacheable = outputs if len(places) == len(outputs) else outputs[places]
        add(index.test_key(rows), list(keys), *cacheable.pack())
    for recipe in result.models.keys() & keys.keys():
        add(MODEL, [recipe], 0, result.models[recipe])


def recall(cache: "FitCache", rounds: Rounds) -> Rounds:
    """Enters what the cache has of these jobs in their ledgers, and returns what is left to do."""
    searches = [(procedure, [_CacheLookup(procedure, job) for job in jobs]) for procedure, jobs in rounds]
    by_train: dict[bytes, list[_CacheLookup]] = {}
    fits: set[bytes] = set()
    for procedure, each in searches:
        fits.update(key for entry in procedure.runnable.recipes.sharing.entries for key in _keys_of(entry))
        for search in each:
            by_train.setdefault(search.training_set.key, []).append(search)
            if search.training_set.argument_keys:
                fits.update(search.places)
    for names, entry in cache.find(set(by_train), fits):
        for search in by_train[entry.train]:
            if search.take(entry):
                cache.used.update(names)
    left = [(procedure, [search.rest() for search in each]) for procedure, each in searches]
    return [(procedure, [job for job in jobs if len(job.recipes)]) for procedure, jobs in left]


def _keys_of(entry: RecipeSteps) -> list[bytes]:
    """A plain fit serves a study that would take a path too."""
    if not entry.recipe.is_cacheable:
        return []
    return [entry.recipe.key] if entry.path_key is None else [entry.recipe.key, entry.path_key]


class _CacheLookup:
    """One job, and which of its outputs have been found."""

    def __init__(self, procedure: Procedure, job: Job) -> None:
        self._procedure, self._ledger, self._job = procedure, procedure.ledger, job
        self.training_set = procedure.ledger.index.training_sets[job.train]
        self._found: np.ndarray | None = None
        self._warnings: dict[int, str] = {}

    @cached_property
    def places(self) -> dict[bytes, tuple[int, bool]]:
        """By each key that would serve, the recipe's place in the job, and whether a path made it."""
        entries = self._procedure.runnable.recipes.sharing.entries
        return {
            self.training_set.fit_key(recipe, key): (place, key == entries[recipe].path_key)
            for place, recipe in enumerate(self._job.recipes.tolist())
            for key in _keys_of(entries[recipe])
        }

    @cached_property
    def _tests(self) -> dict[bytes, list[tuple[int, int]]]:
        """By the key of their content, the test sets' numbers and sizes. Models count as the last."""
        tests = {MODEL: [(-1, 0)]}
        for test, rows in enumerate(self.training_set.tests):
            tests.setdefault(self._ledger.index.test_key(rows), []).append((test, len(rows)))
        return tests

    def take(self, entry: CacheEntry) -> bool:
        """Whether the entry had anything new."""
        job = self._job
        if self._found is None:
            self._found = np.zeros((len(self.training_set.tests) + 1, len(job.recipes)), dtype=bool)
            self._found[-1] = ~np.isin(job.recipes, list(job.models)) if job.models else True
        known = ((self.places.get(key), source) for source, key in enumerate(entry.fits))
        matches = {match[0]: (source, match[1]) for match, source in known if match}
        was_new = False
        for test, rows in self._tests.get(entry.test, []):
            if new := [place for place in matches if not self._found[test, place]]:
                self._found[test, new], was_new = True, True
                self._enter(entry, test, rows, job.recipes[new], [matches[place] for place in new])
        return was_new

    def rest(self) -> Job:
        job = self._job
        if self._found is None:
            return job
        is_whole = self._found.all(axis=0)
        reused = job.recipes[is_whole]
        warnings = {recipe: text for recipe, text in self._warnings.items() if recipe in reused}
        self._ledger.settle(job.train, reused, Status.REUSED, warnings)
        self._ledger.by_path[job.train, job.recipes[~is_whole]] = False
        self._procedure.count_finished(job.train, len(reused))
        return job._replace(recipes=job.recipes[~is_whole])

    def _enter(
        self, entry: CacheEntry, test: int, rows: int, recipes: np.ndarray, matches: list[tuple[int, bool]]
    ) -> None:
        ledger, train, sources = self._ledger, self._job.train, [source for source, _ in matches]
        ledger.seconds[train, recipes] = [entry.seconds[source] for source in sources]
        pairs = zip(recipes.tolist(), sources, strict=True)
        self._warnings |= {recipe: entry.warnings[at] for recipe, at in pairs if entry.warnings[at]}
        if entry.test == MODEL:
            ledger.models[train, int(recipes[0])] = entry.packed
            return
        ledger.by_path[train, recipes] = [is_by_path for _, is_by_path in matches]
        outputs = Outputs.unpack(entry.output_mask, entry.packed, rows, ledger.index.table.truth.class_count)
        ledger.enter_outputs(train, test, recipes, outputs[sources], {})
