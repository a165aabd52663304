"""The distinct training sets of a study, each with all the rows that its fits must predict."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from riskgraph.describe.data.digests import RowDigests, digest
from riskgraph.describe.data.rows import Rows, ShuffledRows
from riskgraph.describe.data.table import Table
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.recipe import Recipe
from riskgraph.describe.schemes.base import Split
from riskgraph.errors import InputError


class TrainingRows(NamedTuple):
    """What a worker needs to know of a training set.

    `scored` gives each split whose risk a selection needs: its number, its test set, and how many of that
    set's first rows count. The fits on a pilot are made only to be timed.
    """

    number: int
    train: Rows
    tests: tuple[Rows, ...]
    seed: int
    scored: tuple[tuple[int, int, int], ...] = ()
    is_pilot: bool = False

    @property
    def packed_bytes(self) -> int:
        return len(self.train.packed) + sum(len(test.packed) for test in self.tests)

    @property
    def has_shuffles(self) -> bool:
        """If so, all its tests are `ShuffledRows`."""
        return bool(self.tests) and isinstance(self.tests[0], ShuffledRows)


@dataclass(eq=False)
class TrainingSet:
    """Rows to fit on, the `key` of their content, and the numbered `tests` that its fits predict."""

    rows: Rows
    key: bytes
    # By the `row_identity` of recipes with per-row fit arguments, the digest of these rows of them.
    argument_keys: dict[tuple[int, ...], bytes]
    tests: dict[Rows, int] = field(default_factory=dict)
    split_numbers: list[int] = field(default_factory=list)

    def fit_key(self, recipe: Recipe, recipe_key: bytes) -> bytes:
        extra = self.argument_keys.get(recipe.row_identity) if self.argument_keys else None
        return recipe_key if extra is None else digest(recipe_key, extra)


@dataclass(eq=False, slots=True)
class DistinctSplit:
    """A training set and one of its test sets, by their numbers.

    The test set has `test_size` rows, of which only the first may count: its `rows`. It `is_scored` at once
    if a selection needs its risk, and `is_kept` if its outputs are needed later.
    """

    train: int
    test: int
    test_size: int
    rows: Rows
    is_scored: bool = False
    is_kept: bool = False


class SplitIndex:
    """Merges splits as they are added: those whose training rows have the same content share their fits."""

    def __init__(self, table: Table, recipes: list[Recipe], seed: int) -> None:
        self.table, self.recipes = table, recipes
        self.training_sets: list[TrainingSet] = []
        self.splits: list[DistinctSplit] = []
        # The training sets whose fits are made only to be timed, from the smallest.
        self.pilots: list[int] = []
        # A kernel's row means nothing without the columns that go with its position.
        places = table.order if any(recipe.takes_kernel for recipe in recipes) else None
        self.digests = table.source.digests(table.y, table.truth.weights, places)
        self._seed = str(seed).encode()
        horizons = table.truth.horizons
        self._classes = repr(table.truth.class_names if horizons is None else horizons.tolist()).encode()
        self._argument_digests = _argument_digests(recipes)
        self._may_read_index = any(recipe.reach for recipe in recipes)
        self._index_keys: dict[Rows, bytes] = {}
        self._by_rows: dict[Rows, int] = {}
        self._by_content: dict[tuple[bytes, ...], int] = {}
        self._split_numbers: dict[tuple[int, int, int | None], int] = {}
        self._test_keys: dict[Rows, bytes] = {}
        weights = table.truth.weights
        self._weights_to_check = None if weights is None or weights.all() else weights

    def training_set(self, rows: Rows) -> int:
        if (number := self._by_rows.get(rows)) is None:
            key = digest(self.digests.of(rows), self._seed)
            extras = {identity: digests.of(rows) for identity, digests in self._argument_digests.items()}
            labels = self.index_key(rows) if self._may_read_index else b""
            number = self._by_content.setdefault((key, labels, *extras.values()), len(self.training_sets))
            if number == len(self.training_sets):
                self.training_sets.append(TrainingSet(rows, key, extras))
            self._by_rows[rows] = number
        return number

    def add(self, split: Split, *, scored: bool = False, kept: bool = False) -> int:
        train = self.training_set(split.train)
        training_set = self.training_sets[train]
        test = training_set.tests.setdefault(split.test, len(training_set.tests))
        number = self._split_numbers.setdefault((train, test, split.scored), len(self.splits))
        if number == len(self.splits):
            self.splits.append(DistinctSplit(train, test, len(split.test), split.scored_rows))
            training_set.split_numbers.append(number)
            self._check_weight(split)
        self.splits[number].is_scored |= scored
        self.splits[number].is_kept |= kept
        return number

    def add_pilot(self, train: Rows, test: Rows) -> None:
        known = len(self.training_sets)
        if self.training_set(train) == known:
            self.training_sets[known].tests[test] = 0
            self.pilots.append(known)

    def add_shuffles(self, train: Rows, tests: list[ShuffledRows]) -> list[int]:
        """Splits of a training set of their own, so that a selection's fits need not predict them."""
        like = self.training_sets[self.training_set(train)]
        own = TrainingSet(like.rows, like.key, like.argument_keys)
        for rows in dict.fromkeys(tests):
            own.tests[rows] = len(own.tests)
            own.split_numbers.append(len(self.splits))
            self.splits.append(
                DistinctSplit(len(self.training_sets), own.tests[rows], len(rows), rows, is_kept=True)
            )
        self.training_sets.append(own)
        return [own.split_numbers[own.tests[rows]] for rows in tests]

    def training_rows(self, train: int) -> TrainingRows:
        each = self.training_sets[train]
        splits = ((number, self.splits[number]) for number in each.split_numbers)
        scored = tuple((number, split.test, len(split.rows)) for number, split in splits if split.is_scored)
        seed = int.from_bytes(each.key[:4], "little") >> 1
        return TrainingRows(train, each.rows, tuple(each.tests), seed, scored, train in self.pilots)

    def test_key(self, rows: Rows) -> bytes:
        """Probabilities have a column for each of the data's classes or horizons, so those are part of it."""
        if (key := self._test_keys.get(rows)) is None:
            key = digest(self.digests.of(rows), self._classes)
            if isinstance(rows, ShuffledRows):
                key = digest(key, self.digests.of(rows.donors), repr(rows.columns).encode())
            self._test_keys[rows] = key
        return key

    def index_key(self, rows: Rows) -> bytes:
        """Of a frame's row numbers and `attrs`, which the rows' own keys leave out, but code can read."""
        if rows not in self._index_keys:
            attrs = self.table.source.attrs
            of_index = self._index_digests.of(rows) if self._index_digests else b""
            self._index_keys[rows] = of_index + (Fingerprints().of(attrs) if attrs else b"")
        return self._index_keys[rows]

    @cached_property
    def _index_digests(self) -> RowDigests | None:
        return self.table.source.index_digests()

    def _check_weight(self, split: Split) -> None:
        if self._weights_to_check is not None:
            positions = split.scored_rows.positions()
            if not self._weights_to_check[positions].any():
                raise InputError(
                    f"Every test set must have some weight; that with row {self.table.order[positions[0]]} "
                    "has only weights of 0. Leave the rows of weight 0 out, or use fewer splits."
                )


def _argument_digests(recipes: list[Recipe]) -> dict[tuple[int, ...], RowDigests]:
    distinct = {recipe.row_identity: recipe.row_arguments for recipe in recipes if recipe.row_arguments}
    return {identity: RowDigests(*map(each.get, sorted(each))) for identity, each in distinct.items()}
