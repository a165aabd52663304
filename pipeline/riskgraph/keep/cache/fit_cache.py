"""Which stored result may stand for which fit.

A result is filed under the keys of its training rows and its recipe. It is stored in parts, each under a key
of its own: the outputs on a test set, a curve's risks on a split, the fitted model, and its footprint. So
studies with other test sets still share the parts that they have in common. Where a large study withheld the
outputs on a test set, the part is their risks, under a key that covers the losses too.
"""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from typing import IO, Any, NamedTuple

import numpy as np

from riskgraph.compute.fitting.footprint import Footprint
from riskgraph.compute.fitting.result import RISKS_ONLY, FitResult
from riskgraph.compute.fitting.scoring import Withheld
from riskgraph.compute.fitting.workload import Job, Workload
from riskgraph.compute.planning.split_index import DistinctSplit
from riskgraph.describe.data.digests import digest
from riskgraph.describe.data.rows import Rows
from riskgraph.describe.models.keying.reads import content_of, obstacle_in
from riskgraph.keep.cache.files import MODEL, CacheFiles, CacheRow
from riskgraph.keep.store.location import StoreLocation

# What a model's part holds, as that of some outputs has their mask.
_PICKLE, _WHY_NO_PICKLE = 0, 1
_WAITING_IN_MEMORY = 16 * 2**20


class FitCache:
    """The driver's `Cache`, in a store. Failures are not cached."""

    def __init__(self, location: StoreLocation) -> None:
        self.files = CacheFiles(location)

    def flush(self, now: bool = False) -> None:
        self.files.flush(now)

    def add(self, workload: Workload, results: list[FitResult], withheld: Withheld) -> None:
        """All are of one training set. One that read what cannot be checked is told so, in `uncached`."""
        keys = _Keys(workload, results[0].train, withheld, _contents)
        obstacles: dict[frozenset, str | None] = {}
        for result in results:
            entry = workload.sharing.entries[result.recipe]
            if result.failure is not None or not entry.recipe.is_cacheable:
                continue
            reads = json.dumps(sorted(result.reads)).encode() if entry.recipe.reach else b""
            wanted = keys.of_parts(reads)
            # Checked only now, so that an edit in between is not taken for what the fit read.
            if result.reads:
                if (read := frozenset(result.reads.items())) not in obstacles:
                    obstacles[read] = obstacle_in(result.reads)
                result.uncached = obstacles[read] or ""
            if result.uncached:
                continue
            parts = {
                wanted.risks[test] if part[0] & RISKS_ONLY else wanted.outputs[test]: part
                for test, part in enumerate(result.outputs)
            }
            parts |= {wanted.risks[test]: part for test, part in result.stand_ins.items()}
            if entry.recipe.curve is not None and result.risks is not None:
                by_split = zip(wanted.curves, result.risks.astype("<f8"), strict=True)
                parts |= {key: (0, own.tobytes()) for key, own in by_split if not np.isnan(own[-1, 0])}
            if isinstance(result.model, bytes):
                parts[wanted.model] = _PICKLE, result.model
            elif result.model is not None:
                parts[wanted.model] = _WHY_NO_PICKLE, result.model.encode()
            if result.footprint is not None:
                parts[wanted.footprint] = 0, np.array(result.footprint, "<f8").tobytes()
            if parts:
                fit = keys.of_fit(result.recipe, (result.by_path and entry.path_key) or entry.recipe.key)
                self.files.add(CacheRow(keys.train, fit, result.seconds, result.warning, reads, parts))

    def find(self, jobs: dict[Workload, list[Job]]) -> Iterator[tuple[Workload, list[FitResult]]]:
        if self.files.is_empty:
            return
        contents, by_train = cache(_contents), dict[bytes, list[_Lookup]]()
        for workload, own in jobs.items():
            # A curve that goes on has been looked for already.
            for job in (job for job in own if job.extent.steps == 1):
                lookup = _Lookup(_Keys(workload, job.rows.number, job.withheld, contents), job)
                by_train.setdefault(lookup.keys.train, []).append(lookup)
        lookups = [lookup for own in by_train.values() for lookup in own]
        fits = {key for lookup in lookups for key in lookup.recipes}
        with tempfile.SpooledTemporaryFile(_WAITING_IN_MEMORY) as waiting:
            for rows in self.files.find(set(by_train), fits):
                found: dict[_Lookup, list[FitResult]] = {}
                for row, names in rows:
                    for lookup in by_train[row.train]:
                        if lookup.take(row):
                            self.files.used.update(names)
                            found.setdefault(lookup, []).extend(lookup.whole(row, waiting))
                # As soon as they are whole, to bound memory.
                yield from ((each.keys.workload, results) for each, results in found.items() if results)
        yield from ((each.keys.workload, results) for each in lookups if (results := each.curves()))


class _PartKeys(NamedTuple):
    """For each test set, for those that are withheld, for each scored split, the model and its footprint."""

    outputs: list[bytes]
    risks: dict[int, bytes]
    curves: list[bytes]
    model: bytes
    footprint: bytes


class _Keys:
    """The keys of the fits on one training set. `contents` gives a digest of what some reads hold now."""

    def __init__(
        self, workload: Workload, train: int, withheld: Withheld, contents: Callable[[bytes], bytes]
    ) -> None:
        self.workload, self._training_set = workload, workload.index.training_sets[train]
        self.train, self._withheld, self._contents = self._training_set.key, withheld, contents
        self._of_parts: dict[bytes, _PartKeys] = {}

    def of_fit(self, recipe: int, key: bytes) -> bytes:
        """From the recipe's own `key`, or that of its path."""
        return self._training_set.fit_key(self.workload.sharing.entries[recipe].recipe, key)

    def of_parts(self, reads: bytes) -> _PartKeys:
        """If a fit could read more than its rows, they cover what its `reads` hold, and the rows' index."""
        if reads not in self._of_parts:
            index, training_set = self.workload.index, self._training_set
            inputs = reads and digest(self._contents(reads), index.index_key(training_set.rows))

            def key(rows: Rows) -> bytes:
                own = index.test_key(rows)
                return digest(own, inputs, index.index_key(rows)) if reads else own

            scored = [each for n in training_set.split_numbers if (each := index.splits[n]).is_scored]
            outputs = list(map(key, training_set.tests))
            risks = {test: self._of_risks(test, outputs[test], scored) for test in self._withheld.tests}
            curves = [b"curve" + key(split.rows) for split in scored]
            self._of_parts[reads] = _PartKeys(outputs, risks, curves, MODEL + inputs, b"footprint" + inputs)
        return self._of_parts[reads]

    def _of_risks(self, test: int, of_outputs: bytes, scored: list[DistinctSplit]) -> bytes:
        """The key of the outputs covers the rows' targets and weights, and the classes."""
        scoring, truth = self.workload.scoring, self.workload.table.truth
        assert scoring is not None
        is_recorded = test in self._withheld.recorded
        recorded = [*scoring.keys, *[b"by row"] * self._withheld.by_row] if is_recorded else []
        counts = [len(split.rows) for split in scored if split.test == test]
        settings = repr((truth.task, truth.positive, counts)).encode()
        return b"risks" + digest(of_outputs, settings, scoring.keys[0], *recorded)


class _Lookup:
    """Gathers one job's results from the cache's rows, which come from the newest."""

    def __init__(self, keys: _Keys, job: Job) -> None:
        self.keys, self._job, self._entries = keys, job, keys.workload.sharing.entries
        # By each key that would serve: the recipe, and whether a path made it. A plain fit serves any study.
        self.recipes: dict[bytes, tuple[int, bool]] = {}
        for recipe in job.recipes:
            if (entry := self._entries[recipe]).recipe.is_cacheable:
                self.recipes[keys.of_fit(recipe, entry.recipe.key)] = recipe, False
                if entry.path_key is not None:
                    self.recipes[keys.of_fit(recipe, entry.path_key)] = recipe, True
        # By recipe: its result so far, and each part that it needs, or None until that is found.
        # The content of a part is bytes, or their range in the file of those that wait.
        self._begun: dict[int, tuple[FitResult, list[tuple[int, Any] | None]]] = {}
        self._done: set[int] = set()

    def take(self, row: CacheRow) -> bool:
        """Whether the row had anything new. Of a curve, a longer one is new."""
        recipe, by_path = self.recipes.get(row.fit, (None, False))
        if recipe is None or recipe in self._done:
            return False
        keys, is_curve = self.keys.of_parts(row.reads), self._entries[recipe].recipe.curve is not None
        wanted = keys.curves if is_curve else [*keys.outputs, *[keys.model] * (recipe in self._job.models)]
        for test, key in () if is_curve else keys.risks.items():
            if key in row.parts and self._job.withheld.covers(recipe, test):
                wanted[test] = key
        if self._job.extent.only_measures:
            wanted = [keys.footprint]
        if recipe not in self._begun:
            result = FitResult(self._job.rows.number, recipe, row.seconds, is_reused=True)
            self._begun[recipe] = result, [None] * len(wanted)
        (result, parts), has_new = self._begun[recipe], False
        if keys.footprint in row.parts:
            result.footprint = Footprint(*np.frombuffer(row.parts[keys.footprint][1], "<f8").tolist())
        result.stand_ins |= {test: row.parts[key] for test, key in keys.risks.items() if key in row.parts}
        for place, (key, known) in enumerate(zip(wanted, parts, strict=True)):
            if (part := row.parts.get(key)) and (
                known is None or (is_curve and len(part[1]) > len(known[1]))
            ):
                parts[place], has_new = part, True
                result.seconds, result.warning = row.seconds, row.warning or result.warning
                result.by_path = result.by_path if key == keys.model else by_path
        return has_new

    def whole(self, row: CacheRow, waiting: IO[bytes]) -> list[FitResult]:
        """The result that the row has just completed, if any. A curve may yet be longer, and so is not.

        The parts of one that is incomplete go to the file `waiting`, since all of a study's fits may be so.
        """
        recipe, _ = self.recipes[row.fit]
        result, parts = self._begun[recipe]
        if self._entries[recipe].recipe.curve is not None:
            return []
        if None in parts:
            for place, part in enumerate(parts):
                if part is not None and isinstance(part[1], bytes):
                    start = waiting.seek(0, os.SEEK_END)
                    parts[place] = part[0], range(start, start + waiting.write(part[1]))
            return []
        for code, content in () if self._job.extent.only_measures else filter(None, parts):
            if isinstance(content, range):
                waiting.seek(content.start)
                content = waiting.read(len(content))
            result.outputs.append((code, content))
        if recipe in self._job.models:
            kind, content = result.outputs.pop()
            result.model = content if kind == _PICKLE else content.decode()
        del self._begun[recipe]
        self._done.add(recipe)
        return [result]

    def curves(self) -> list[FitResult]:
        """Those that were found for every split, as far as the shortest goes."""
        results = []
        for recipe, (result, parts) in self._begun.items():
            if (spec := self._entries[recipe].recipe.curve) is not None and None not in parts:
                by_split = [np.frombuffer(content, "<f8") for _, content in filter(None, parts)]
                length = min(map(len, by_split))
                result.risks = np.array([each[:length].reshape(-1, len(spec.losses)) for each in by_split])
                results.append(result)
        return results


def _contents(reads: bytes) -> bytes:
    return digest(*(content_of((kind, name)).encode() for kind, name in json.loads(reads)))
