"""Where a study's fits run, and what each needs there: threads, Dask's resources, and memory."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from riskgraph.compute.planning.split_index import SplitIndex
from riskgraph.compute.planning.study import Study
from riskgraph.describe.data.table import Table
from riskgraph.errors import Notice, check_choice, check_count, is_number, refuse

# What a worker takes before it has any rows.
_PROCESS_BYTES = 250e6


class Demand(NamedTuple):
    """What each fit of a model is given."""

    threads: int = 1
    resources: tuple[tuple[str, float], ...] = ()


ORDINARY = Demand()


@dataclass(frozen=True, eq=False)
class Placement:
    """All that an executor is told of a study besides its fits. The first four are as `evaluate` takes them.

    By each plan's table, `titles` name its tasks, and the executor leaves in `notices` what befell them.
    `on_sent` is called whenever a cluster has been found able to make the next fits. `deadline` is a
    budget's, by `time.monotonic`.
    """

    client: Any = None
    timeout: float | None = None
    threads: Any = None
    resources: Any = None
    titles: dict[Table, str] = field(default_factory=dict)
    notices: dict[Table, Notice] = field(default_factory=dict)
    on_sent: Callable[[], None] = lambda: None
    deadline: float = math.inf

    def demand(self, model: str) -> Demand:
        threads = self.threads.get(model) if isinstance(self.threads, Mapping) else self.threads
        return Demand(int(threads or 1), tuple(sorted((self.resources or {}).get(model, {}).items())))


def check_demands(threads: Any, resources: Any) -> None:
    if isinstance(threads, Mapping):
        for model, count in threads.items():
            check_count(f"threads[{model!r}]", count, 1, f"threads={{{model!r}: 4}}")
    elif threads is not None:
        check_count("threads", threads, 1, "threads=4, or by model: threads={'net': 4}")
    is_by_model = isinstance(resources, Mapping) and all(isinstance(x, Mapping) for x in resources.values())
    if not (resources is None or is_by_model):
        rule = "a dict that gives a model's name the amounts that each of its fits needs"
        raise refuse("resources", rule, resources, "Try resources={'net': {'GPU': 1}}.")
    for model, amounts in (resources or {}).items():
        for name, amount in amounts.items():
            if not (isinstance(name, str) and is_number(amount) and 0 < amount < math.inf):
                rule = "names of resources, each with a positive amount"
                raise refuse(f"resources[{model!r}]", rule, amounts, "Try {'GPU': 1}.")


def check_demanded_models(threads: Any, resources: Any, study: Study) -> None:
    for argument, by_model in (("threads", threads), ("resources", resources)):
        for model in by_model if isinstance(by_model, Mapping) else ():
            check_choice(f"A key of {argument}", model, study.candidates.makers, "the name of a fitted model")


class WorkerMemory(NamedTuple):
    """In bytes: the largest training set's `rows`, and a worker's need, at `least` and as is `usual`.

    Dask counts against each worker the part of the shared table that it reads, while it copies rows from it.
    An estimator's own copies, and its model, may take any amount beyond the `usual`.
    """

    rows: float
    least: float
    usual: float

    @classmethod
    def of(cls, index: SplitIndex) -> "WorkerMemory":
        source = index.table.source
        rows = source.nbytes * max(len(each.rows) for each in index.training_sets) / source.shape[0]
        read = min(rows, source.nbytes)
        return cls(rows, _PROCESS_BYTES + read + rows, _PROCESS_BYTES + max(source.nbytes + rows, 2.5 * rows))
