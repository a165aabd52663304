"""Moves fits between a ledger and the cache."""

import json
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from riskgraph.compute.driver.procedure import Procedure
from riskgraph.compute.engine.runnable import RunnablePlan
from riskgraph.compute.fitting.job_result import JobResult
from riskgraph.compute.fitting.sharing import RecipeSteps
from riskgraph.compute.planning.split_index import Job, SplitIndex, TrainingSet
from riskgraph.compute.planning.status import Status
from riskgraph.describe.data.digests import digest
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.losses.outputs import Outputs
from riskgraph.describe.models.keying.reads import content_of, obstacle_in
from riskgraph.keep.store.cache_entry import CURVE, MODEL, CacheEntry

if TYPE_CHECKING:
    from riskgraph.keep.store.cache import FitCache


class Batch(NamedTuple):
    """Jobs whose recipes are all in one of a procedure's runnable plans."""

    procedure: Procedure
    plan: RunnablePlan
    jobs: list[Job]


def remember(cache: "FitCache", plan: RunnablePlan, result: JobResult) -> None:
    """Fits that read the same are saved together. `result.uncached` is told of those that cannot be."""
    entries = plan.recipes.sharing.entries
    by_reads: dict[frozenset | None, list[int]] = {}
    for number in (*result.recipes, *result.curves):
        if (recipe := entries[number].recipe).is_cacheable:
            reads = frozenset(result.reads.get(number, {}).items()) if recipe.reach else None
            by_reads.setdefault(reads, []).append(number)
    for reads, recipes in by_reads.items():
        listing = b"" if reads is None else json.dumps(sorted(read for read, _ in reads)).encode()
        # Checked afterwards, so that an edit in between is not taken for what the fit read.
        contents = _contents(listing)
        if obstacle := obstacle_in(dict(reads or ())):
            result.uncached |= dict.fromkeys(recipes, obstacle)
        else:
            _save(cache, plan, result, recipes, listing, contents)


def _save(
    cache: "FitCache",
    plan: RunnablePlan,
    result: JobResult,
    recipes: list[int],
    reads: bytes,
    contents: bytes,
) -> None:
    index, entries = plan.index, plan.recipes.sharing.entries
    training_set = index.training_sets[result.train]
    keys = {
        recipe: training_set.fit_key(
            entries[recipe].recipe,
            (recipe in result.by_path and entries[recipe].path_key) or entries[recipe].recipe.key,
        )
        for recipe in recipes
    }
    places = [place for place, recipe in enumerate(result.recipes) if recipe in keys]

    def add(kind: bytes, rows: Rows | None, recipes: list[int], output_mask: int, packed: bytes) -> None:
        fits, seconds = [keys[r] for r in recipes], [result.seconds[r] for r in recipes]
        warnings = [result.warnings.get(r, "") for r in recipes]
        test = kind if rows is None else kind + index.test_key(rows)
        inputs = reads and _inputs(index, training_set, rows, contents)
        cache.add(
            CacheEntry(training_set.key, test, fits, seconds, warnings, output_mask, packed, reads, inputs)
        )

    for rows, outputs in zip(training_set.tests, result.outputs, strict=True) if places else ():
        cacheable = outputs if len(places) == len(outputs) else outputs[places]
        add(b"", rows, [result.recipes[place] for place in places], *cacheable.pack())
    for recipe in result.models.keys() & keys.keys():
        add(MODEL, None, [recipe], 0, result.models[recipe])
    for recipe in result.curves.keys() & keys.keys():
        for number, risks in result.curves[recipe].items():
            if not np.isnan(risks[-1, 0]):  # a failure is not cached
                add(CURVE, index.splits[number].rows, [recipe], 0, risks.astype("<f8").tobytes())


def _contents(reads: bytes) -> bytes:
    """A digest of what an entry's `reads` hold now."""
    return reads and digest(*(content_of((kind, name)).encode() for kind, name in json.loads(reads)))


def _inputs(index: SplitIndex, training_set: TrainingSet, test: Rows | None, contents: bytes) -> bytes:
    return digest(
        contents, index.index_key(training_set.rows), b"" if test is None else index.index_key(test)
    )


def recall(cache: "FitCache", batches: list[Batch]) -> list[Batch]:
    """Enters what the cache has of these jobs in their ledgers, and returns what is left to do."""
    contents = lru_cache(_contents)
    searches = [(batch, [_CacheLookup(batch, job, contents) for job in batch.jobs]) for batch in batches]
    by_train: dict[bytes, list[_CacheLookup]] = {}
    fits: set[bytes] = set()
    for batch, each in searches:
        wanted = np.unique(np.concatenate([job.recipes for job in batch.jobs])).tolist()
        fits.update(key for recipe in wanted for key in _keys_of(batch.plan.recipes.sharing.entries[recipe]))
        for search in each:
            # A curve that goes on has been looked for already.
            if search.job.steps == 1:
                by_train.setdefault(search.training_set.key, []).append(search)
            if search.training_set.argument_keys:
                fits.update(search.places)
    for names, entry in cache.find(set(by_train), fits):
        for search in by_train[entry.train]:
            if search.take(entry):
                cache.used.update(names)
    left = [(batch, [search.rest() for search in each]) for batch, each in searches]
    return [batch._replace(jobs=[job for job in jobs if len(job.recipes)]) for batch, jobs in left]


def _keys_of(entry: RecipeSteps) -> list[bytes]:
    """A plain fit serves a study that would take a path too."""
    if not entry.recipe.is_cacheable:
        return []
    return [entry.recipe.key] if entry.path_key is None else [entry.recipe.key, entry.path_key]


class _CacheLookup:
    """One job, and which of its outputs have been found."""

    def __init__(self, batch: Batch, job: Job, contents: Callable[[bytes], bytes]) -> None:
        self.job, self._procedure, self._ledger = job, batch.procedure, batch.procedure.ledger
        self.training_set = self._ledger.index.training_sets[job.train]
        self._entries, self._contents = batch.plan.recipes.sharing.entries, contents
        # By the recipe's place in the job and the split's number, the longest curve.
        self._curves: dict[tuple[int, int], CacheEntry] = {}
        self._found: np.ndarray | None = None
        self._warnings: dict[int, str] = {}

    @cached_property
    def places(self) -> dict[bytes, tuple[int, bool]]:
        """By each key that would serve, the recipe's place in the job, and whether a path made it."""
        entries = self._entries
        return {
            self.training_set.fit_key(entries[recipe].recipe, key): (place, key == entries[recipe].path_key)
            for place, recipe in enumerate(self.job.recipes.tolist())
            for key in _keys_of(entries[recipe])
        }

    @cached_property
    def _tests(self) -> dict[bytes, list[tuple[int, Rows | None]]]:
        """By the key of their content, the test sets' numbers and rows. Models count as the last."""
        tests: dict[bytes, list[tuple[int, Rows | None]]] = {MODEL: [(-1, None)]}
        for test, rows in enumerate(self.training_set.tests):
            tests.setdefault(self._ledger.index.test_key(rows), []).append((test, rows))
        return tests

    def take(self, entry: CacheEntry) -> bool:
        """Whether the entry had anything new."""
        job = self.job
        if entry.test.startswith(CURVE):
            return self._take_curve(entry)
        if self._found is None:
            self._found = np.zeros((len(self.training_set.tests) + 1, len(job.recipes)), dtype=bool)
            self._found[-1] = ~np.isin(job.recipes, list(job.models)) if job.models else True
        known = ((self.places.get(key), source) for source, key in enumerate(entry.fits))
        matches = {match[0]: (source, match[1]) for match, source in known if match}
        was_new = False
        for test, rows in self._tests.get(entry.test, []):
            new = [place for place in matches if not self._found[test, place]]
            if new and self._is_current(entry, rows):
                self._found[test, new], was_new = True, True
                self._enter(entry, test, len(rows or ()), job.recipes[new], [matches[place] for place in new])
        return was_new

    def rest(self) -> Job:
        job = self.job
        if self._found is None and not self._curves:
            return job
        is_whole = np.zeros(len(job.recipes), dtype=bool)
        if self._found is not None:
            is_whole |= self._found.all(axis=0)
        for place in {place for place, _ in self._curves}:
            is_whole[place] = self._enter_curve(place)
        reused = job.recipes[is_whole]
        warnings = {recipe: text for recipe, text in self._warnings.items() if recipe in reused}
        self._ledger.settle(job.train, reused, Status.REUSED, warnings)
        self._ledger.by_path[job.train, job.recipes[~is_whole]] = False
        self._procedure.mark_finished(job.train, reused)
        return job._replace(recipes=job.recipes[~is_whole])

    def _take_curve(self, entry: CacheEntry) -> bool:
        if (match := self.places.get(entry.fits[0])) is None:
            return False
        index, was_new = self._ledger.index, False
        for number in self.training_set.split_numbers:
            rows, known = index.splits[number].rows, self._curves.get((match[0], number))
            is_longer = known is None or len(known.packed) < len(entry.packed)
            if is_longer and entry.test == CURVE + index.test_key(rows) and self._is_current(entry, rows):
                self._curves[match[0], number], was_new = entry, True
        return was_new

    def _is_current(self, entry: CacheEntry, test: Rows | None) -> bool:
        """Whether what its fits read besides their rows is as it was."""
        return not entry.reads or entry.inputs == _inputs(
            self._ledger.index, self.training_set, test, self._contents(entry.reads)
        )

    def _enter_curve(self, place: int) -> bool:
        """Whether it was found for every split that is scored."""
        ledger, train, recipe = self._ledger, self.job.train, int(self.job.recipes[place])
        splits, risks, spec = ledger.index.splits, {}, self._entries[recipe].recipe.curve
        assert spec is not None
        for number in (each for each in self.training_set.split_numbers if splits[each].is_scored):
            if (entry := self._curves.get((place, number))) is None:
                return False
            risks[number] = np.frombuffer(entry.packed, "<f8").reshape(-1, len(spec.losses))
            ledger.seconds[train, recipe], ledger.by_path[train, recipe] = (
                entry.seconds[0],
                self.places[entry.fits[0]][1],
            )
            self._warnings |= {recipe: entry.warnings[0]} if entry.warnings[0] else {}
        ledger.enter_curve(train, recipe, risks)
        return True

    def _enter(
        self, entry: CacheEntry, test: int, rows: int, recipes: np.ndarray, matches: list[tuple[int, bool]]
    ) -> None:
        ledger, train, sources = self._ledger, self.job.train, [source for source, _ in matches]
        ledger.seconds[train, recipes] = [entry.seconds[source] for source in sources]
        pairs = zip(recipes.tolist(), sources, strict=True)
        self._warnings |= {recipe: entry.warnings[at] for recipe, at in pairs if entry.warnings[at]}
        if entry.test == MODEL:
            ledger.models[train, int(recipes[0])] = entry.packed
            return
        ledger.by_path[train, recipes] = [is_by_path for _, is_by_path in matches]
        outputs = Outputs.unpack(entry.output_mask, entry.packed, rows, ledger.index.table.truth.class_count)
        ledger.enter_outputs(train, test, recipes, outputs[sources], {})
