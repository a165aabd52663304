"""Moves fits between a ledger and the cache."""

import numpy as np

from riskgraph.driver.ledger import Ledger
from riskgraph.engine.workload import Workload
from riskgraph.fitting.job_result import JobResult
from riskgraph.losses.outputs import Outputs
from riskgraph.planning.split_index import Job
from riskgraph.planning.status import Status
from riskgraph.store.cache import MODEL, CacheEntry, FitCache


def remember(cache: FitCache, bench: Workload, block: JobResult) -> None:
    if not block.recipes:
        return
    index, entries = bench.index, bench.repertoire.sharing.entries
    training_set = index.training_sets[block.train]
    keys = {
        recipe: training_set.fit_key(
            recipe, (recipe in block.by_path and entries[recipe].path_key) or entries[recipe].recipe.key
        )
        for recipe in block.recipes
    }

    def add(test: bytes, recipes: list[int], output_mask: int, packed: bytes) -> None:
        seconds, warnings = [block.seconds[r] for r in recipes], [block.warnings.get(r, "") for r in recipes]
        cache.add(
            CacheEntry(
                training_set.key, test, [keys[r] for r in recipes], seconds, warnings, output_mask, packed
            )
        )

    for rows, outputs in zip(training_set.tests, block.outputs, strict=True):
        add(index.test_key(rows), block.recipes, *outputs.pack())
    for recipe, model in block.models.items():
        add(MODEL, [recipe], 0, model)


class _Search:
    """One job, and which of its outputs have been found. The last row of `found` is for models."""

    def __init__(self, bench: Workload, ledger: Ledger, job: Job) -> None:
        self.ledger, self.job = ledger, job
        index, entries = bench.index, bench.repertoire.sharing.entries
        self.training_set = index.training_sets[job.train]
        self.places = {
            self.training_set.fit_key(recipe, key): place
            for place, recipe in enumerate(job.recipes.tolist())
            for key in (entries[recipe].recipe.key, entries[recipe].path_key)
            if key is not None
        }
        self.tests: dict[bytes, list[tuple[int, int]]] = {}
        for test, rows in enumerate(self.training_set.tests):
            self.tests.setdefault(index.test_key(rows), []).append((test, len(rows)))
        self.found = np.zeros((len(self.training_set.tests) + 1, len(job.recipes)), dtype=bool)
        self.found[-1] = [recipe not in job.models for recipe in job.recipes.tolist()] if job.models else True
        self.warnings: dict[int, str] = {}

    def take(self, entry: CacheEntry) -> bool:
        """Whether the entry had anything new."""
        matches = {self.places[key]: source for source, key in enumerate(entry.fits) if key in self.places}
        was_new = False
        for test, rows in [(-1, 0)] if entry.test == MODEL else self.tests.get(entry.test, []):
            if new := {place: source for place, source in matches.items() if not self.found[test, place]}:
                self._enter(entry, test, rows, list(new), list(new.values()))
                was_new = True
        return was_new

    def _enter(self, entry: CacheEntry, test: int, rows: int, places: list[int], sources: list[int]) -> None:
        ledger, train, recipes = self.ledger, self.job.train, self.job.recipes[places]
        self.found[test, places] = True
        ledger.seconds[train, recipes] = [entry.seconds[source] for source in sources]
        pairs = zip(recipes.tolist(), sources, strict=True)
        self.warnings |= {
            recipe: entry.warnings[source] for recipe, source in pairs if entry.warnings[source]
        }
        if entry.test == MODEL:
            ledger.models[train, int(recipes[0])] = entry.packed
        else:
            outputs = Outputs.unpack(
                entry.output_mask, entry.packed, rows, ledger.index.table.truth.class_count
            )
            ledger.enter_outputs(train, test, recipes, outputs[sources])

    def rest(self) -> Job:
        is_whole = self.found.all(axis=0)
        reused = self.job.recipes[is_whole]
        warnings = {recipe: text for recipe, text in self.warnings.items() if recipe in reused}
        self.ledger.settle(self.job.train, reused, Status.REUSED, warnings)
        return self.job._replace(recipes=self.job.recipes[~is_whole])


def recall(cache: FitCache, jobs: list[tuple[Workload, Ledger, Job]]) -> list[tuple[Workload, Job]]:
    """Enters what the cache has of these jobs in their ledgers, and returns what is left to do."""
    by_key: dict[bytes, list[int]] = {}
    for number, (bench, _, job) in enumerate(jobs):
        by_key.setdefault(bench.index.training_sets[job.train].key, []).append(number)
    searches: dict[int, _Search] = {}
    for segment, entry in cache.find(set(by_key)):
        for number in by_key[entry.train]:
            if number not in searches:
                searches[number] = _Search(*jobs[number])
            if searches[number].take(entry):
                cache.used.add(segment)
    left = [(bench, searches[n].rest() if n in searches else job) for n, (bench, _, job) in enumerate(jobs)]
    return [(bench, job) for bench, job in left if len(job.recipes)]
