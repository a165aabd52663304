"""What a submitter sends a driver: one call of `evaluate`, or a workflow."""

import pickle
import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import sklearn

from riskgraph.compute.engine.placement import check_demanded_models
from riskgraph.compute.fitting.pickling import PickledSharing, pickled_rows
from riskgraph.compute.planning.plan import make_plan
from riskgraph.compute.planning.study import make_study
from riskgraph.credentials import hiding_in_errors
from riskgraph.describe.data.data import Data
from riskgraph.describe.models.keying.fingerprint import Fingerprints
from riskgraph.describe.models.keying.reads import FILE, content_of
from riskgraph.describe.models.shared_path import SharedPath, registered_paths
from riskgraph.describe.reading.sources import find_sources
from riskgraph.errors import InputError, RunError
from riskgraph.keep.results.recording import RunSource
from riskgraph.use.evaluation.evaluate import run_plans
from riskgraph.use.evaluation.running import Execution
from riskgraph.use.workflow.words import check_aloud, describe_fits

if TYPE_CHECKING:
    from riskgraph.use.workflow.workflow import Workflow

_SHARE_IT = "Put it in a bucket, or in a folder that the workers share under the same path."
# A larger file is told from another by its size alone, to spare reading it.
_MOST_BYTES_COMPARED = 2**24


@dataclass(kw_only=True)
class Work(ABC):
    """A study, with the settings of the submitter's process that bear on its fits."""

    execution: Execution
    study_token: str = field(default_factory=lambda: uuid.uuid4().hex)
    sklearn_config: dict[str, Any] = field(default_factory=sklearn.get_config)
    paths: list[SharedPath] = field(default_factory=lambda: list(registered_paths))

    @abstractmethod
    def described(self) -> Any:
        """All that the user gave, and so all that may hold their code or their secrets."""

    @abstractmethod
    def carry_out(self, data: Any, stored: Counter[str | None], tell: Callable[[str], None]) -> None:
        """Makes the runs, but for as many of each data set's as an earlier driver has `stored`."""


@dataclass(kw_only=True)
class Evaluation(Work):
    """`arguments` are those of `make_study`, but for the data."""

    arguments: dict[str, Any]
    source: RunSource

    def described(self) -> Any:
        return self.arguments

    def carry_out(self, data: Data, stored: Counter[str | None], tell: Callable[[str], None]) -> None:
        if stored:
            return
        try:
            data._source.check_unchanged()
        except Exception as error:  # each file system has errors of its own
            raise RunError(f"The cluster does not see the data as it was read. {error} {_SHARE_IT}") from None
        study = make_study(data, **self.arguments)
        check_demanded_models(self.execution.threads, self.execution.resources, study)
        run_plans([make_plan(study)], self.execution, [self.source])


@dataclass(kw_only=True)
class WorkflowWork(Work):
    """Its data is read on the cluster. `files` are what the submitter saw at each local path."""

    workflow: "Workflow"
    files: dict[str, list[tuple[str, str]]]

    @classmethod
    def of(cls, workflow: "Workflow") -> "WorkflowWork":
        data_sets, files = [], {}
        for data_set in workflow.data_sets:
            if "://" not in (path := data_set.options.get("path", "://")):
                path = str(Path(path).absolute())
                data_set = replace(data_set, options=data_set.options | {"path": path})
                files[path] = _files_at(path)
            data_sets.append(data_set)
        execution = replace(workflow.execution, progress=False)
        # The cluster's section may hold keys, which the driver has no use for.
        workflow = replace(workflow, data_sets=data_sets, execution=Execution())
        return cls(execution=execution, workflow=workflow, files=files)

    def described(self) -> Any:
        workflow = self.workflow
        problems = [each.problem for each in workflow.data_sets]
        return [
            workflow.models,
            workflow.options,
            problems,
            [each.arguments for each in workflow.diagnostics],
        ]

    def carry_out(self, data: None, stored: Counter[str | None], tell: Callable[[str], None]) -> None:
        workflow = replace(self.workflow, execution=self.execution)
        for path, seen in self.files.items():
            # With none seen, the path may be one that only the cluster has.
            if seen and (found := _files_at(path)) != seen:
                what = "other files than were submitted" if found else "no file"
                raise RunError(
                    f"The cluster cannot reach the data {path!r}: it sees {what} there. {_SHARE_IT}"
                )
        check_aloud(workflow, tell)
        tell(f"Submitted {describe_fits(workflow)}")
        with workflow.in_groups() as groups:
            for group in groups:
                workflow.run([each for each in group if not stored[each.name]])
                for data_set in (each for each in group if each.name not in workflow.failures):
                    with workflow.noting_failure(data_set):
                        workflow.run_diagnostics(data_set, first=max(0, stored[data_set.name] - 1))
        workflow.raise_failures()


def _files_at(path: str) -> list[tuple[str, str]]:
    """The name and the size or digest of each file that `read` would read. Empty if there is none."""
    try:
        files = [Path(each.path) for each in find_sources(path)[0]]
        sizes = [each.stat().st_size for each in files]
    except (OSError, InputError):  # `read` explains it
        return []
    is_small = sum(sizes) <= _MOST_BYTES_COMPARED
    return [
        (str(file), content_of((FILE, str(file))) if is_small else str(size))
        for file, size in zip(files, sizes, strict=True)
    ]


class Parcel:
    """Work and its data as bytes. The user's code is inside, as for fits, and needs the `libraries`."""

    def __init__(self, work: Work, data: Data | None) -> None:
        prints = Fingerprints()
        prints.of([work.described(), work.paths])
        self.libraries = prints.libraries
        with hiding_in_errors(work.described()):
            self._work = PickledSharing(work, prints)
        try:
            self._data = pickled_rows(data)
        except Exception as error:
            raise InputError(
                f"data must be something that can be pickled, to reach the cluster; pickling raised "
                f"{error!r}. Give its rows as plain values."
            ) from error

    def open_work(self) -> Work:
        """Also gives this process the submitter's settings."""
        work: Work = self._work.open()
        sklearn.set_config(**work.sklearn_config)
        registered_paths[:] = work.paths
        return work

    def take_data(self) -> Data | None:
        """Only once, so that the table is not held twice."""
        pickled, self._data = self._data, b""
        return pickle.loads(pickled)


class Submission(NamedTuple):
    """All that a driver is given. `wait` is how long the cluster may be silent."""

    job: str
    store: str
    wait: float
    parcel: Parcel
