"""Models as a workflow writes them."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import stats
from sklearn.pipeline import Pipeline, make_pipeline

from riskgraph.describe.derived.blend import Blend
from riskgraph.describe.derived.calibration import Calibrate
from riskgraph.describe.derived.operating_point import POINT_ARGUMENTS, OperatingPoint
from riskgraph.describe.derived.predictions import Predictions
from riskgraph.describe.models.presets import PRESET_NAMES, prepared
from riskgraph.describe.models.search import Grid, Sample
from riskgraph.describe.models.stages import Stages
from riskgraph.describe.models.tune import Tune
from riskgraph.describe.reading.columns import as_kind, as_text, guess_kind
from riskgraph.describe.reading.files import load_cells
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.errors import InputError, check_choice, is_number, is_whole, refuse
from riskgraph.estimators.threshold import Threshold
from riskgraph.use.workflow.paths import resolve
from riskgraph.use.workflow.schemes import build_losses
from riskgraph.use.workflow.sections import (
    Section,
    at,
    below,
    build_value,
    check_keys,
    construct,
    find,
    parse,
)

_MOST_VALUES = 100_000
_WRAPPERS = ("calibrate", "threshold")
_SPACINGS = ("linspace", "geomspace")
_DISTRIBUTIONS = {
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "loguniform": stats.loguniform,
    "randint": lambda low, high: stats.randint(low, high + 1),
}


class _ModelSection(Section):
    preset: str | None = None
    kind: str | None = Field(None, alias="class")
    pipeline: list[Any] | dict[str, Any] | None = None
    params: dict[str, Any] | None = None
    prepare: bool = False
    grid: dict[str, Any] | list[Any] | None = None
    sample: dict[str, Any] | list[Any] | None = None
    tune: dict[str, Any] | str | None = None
    sampler: Any = None
    n: int = 20
    stages: dict[str, Any] | None = None
    simplest: dict[str, Any] | None = None
    fit_params: dict[str, Any] | None = None
    threshold: dict[str, Any] | None = None
    calibrate: bool | dict[str, Any] = False
    blend: bool = False
    predictions: Any = None


class _PredictionsSection(Section):
    path: str | None = None
    column: str | list[str | int] | None = None


def _predictions(raw: Any, key_path: str, folder: Path, data: dict[str, Any]) -> Predictions:
    """Predictions made elsewhere: a column of the data, or a file, matched by its id column if it has one."""
    section = parse(_PredictionsSection, {"path": raw} if isinstance(raw, str) else raw, key_path)
    if section.path is None:
        if not isinstance(section.column, str):
            way_out = "Try {column: score}, or {path: theirs.csv}."
            raise refuse(key_path, "a file, or one column of the data", raw, way_out)
        return Predictions(section.column)
    path, id = resolve(section.path, folder, below(key_path, "path")), data.get("id")
    wanted = [section.column] if isinstance(section.column, str) else list(map(str, section.column or ()))
    with at(key_path):
        options = FormatOptions(header=True, decimal=data.get("decimal", "."))
        cells = load_cells(path, options, None, wanted, [id])
        for name in wanted:
            check_choice("column", name, list(cells.arrays), "a column of the file")
        names = wanted or [name for name in cells.arrays if name not in (id, *cells.added)]
        kinds = {name: as_kind(cells[name], guess_kind(cells[name]), options) for name in names}
        frame = pd.DataFrame(kinds).reset_index(drop=True)
    return Predictions(frame.set_axis(pd.Index(as_text(cells[id]), name=id)) if id in cells.arrays else frame)


def model_entries(raw: Any, key_path: str) -> dict[Any, Any]:
    """Each model under its name, with the short forms written out."""
    names = [raw] if isinstance(raw, str) else raw
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        raw = {name.rpartition(".")[2]: name for name in names}
    if not isinstance(raw, dict) or not raw:
        raise refuse(
            key_path, "a mapping of names to models, or a list of presets", raw, "Try [baseline, linear]."
        )
    entries = dict(raw)
    for name, given in raw.items():
        if isinstance(given, str):
            kind = "class" if "." in given else "preset"
            entries[name] = {"blend": True} if given == "blend" else {kind: given}
    return entries


def build_models(
    raw: Any, key_path: str, folder: Path, data: dict[str, Any]
) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """The models by name, and their fit parameters. `data` holds the options by which the data is read."""
    if raw is None:
        return None, {}
    models, fit_params = dict[str, Any](), {}
    model: Any
    for name, given in model_entries(raw, key_path).items():
        path = below(key_path, name)
        section = parse(_ModelSection, given, path)
        if section.predictions is not None:
            check_keys(given, ["predictions", *_WRAPPERS], path)
            model = _predictions(section.predictions, below(path, "predictions"), folder, data)
        elif section.blend:
            check_keys(given, ["blend", *_WRAPPERS], path)
            model = Blend()
        elif (
            len(raw) == 1
            and (section.calibrate or section.threshold is not None)
            and given.keys() <= {*_WRAPPERS}
        ):
            model = None  # the default models
        elif isinstance(section.tune, str):
            model = _tuned_function(section, path)
        else:
            model = _search(section, _estimator(section, path), path)
        if section.calibrate is not False:
            options = {} if section.calibrate is True else section.calibrate
            check_keys(options, ["method"], below(path, "calibrate"))
            model = Calibrate(model, **options)
        models[str(name)] = _with_threshold(model, section.threshold, below(path, "threshold"))
        if section.fit_params:
            fit_params[str(name)] = build_value(section.fit_params, below(path, "fit_params"))
    return models, fit_params


def _with_threshold(model: Any, raw: dict[str, Any] | None, key_path: str) -> Any:
    if raw is None:
        return model
    check_keys(raw, ["loss", *POINT_ARGUMENTS], key_path)
    losses = build_losses(raw.get("loss"), below(key_path, "loss")) or []
    if len(losses) > 1:
        raise refuse(
            below(key_path, "loss"), "one loss", raw["loss"], "Try f1, or {costs: [[0, 1], [5, 0]]}."
        )
    threshold = Threshold(model).set_params(**raw | {"loss": losses[0] if losses else "balanced_accuracy"})
    with at(key_path):
        OperatingPoint.of(threshold)
    return threshold


def _estimator(section: _ModelSection, key_path: str) -> Any:
    if sum(source is not None for source in (section.preset, section.kind, section.pipeline)) != 1:
        raise InputError(f"{key_path} must have exactly one of preset, class and pipeline. Keep or add one.")
    if section.params is not None and section.kind is None:
        raise InputError(
            f"{key_path}.params must go with a class. Put them in `grid`, as lists of one value."
        )
    if section.preset is not None:
        check_choice(key_path, section.preset, PRESET_NAMES, "a preset's name, or a class's dotted name")
        return section.preset
    if section.pipeline is None:
        estimator = construct(section.kind, section.params, key_path)
    else:
        estimator = _pipeline(section.pipeline, below(key_path, "pipeline"))
    with at(key_path):
        return prepared(estimator) if section.prepare else estimator


def _pipeline(raw: list[Any] | dict[str, Any], key_path: str) -> Pipeline:
    steps = {}
    for name, step in raw.items() if isinstance(raw, dict) else enumerate(raw):
        path = below(key_path, name)
        step = {"class": step} if isinstance(step, str) and step != "passthrough" else step
        if step != "passthrough":
            check_keys(step, ["class", "params"], path)
            step = construct(step.get("class"), step.get("params"), path)
        steps[name] = step
    if not steps:
        raise refuse(key_path, "one step or more", raw, "List its classes in order.")
    return Pipeline(list(steps.items())) if isinstance(raw, dict) else make_pipeline(*steps.values())


def _tuned_function(section: _ModelSection, key_path: str) -> Any:
    """`tune: module.function`, which makes the estimator and any stages itself."""
    for name in ("preset", "kind", "pipeline", "params", "grid", "sample", "stages"):
        if (given := getattr(section, name)) is not None:
            argument, way_out = below(key_path, name.replace("kind", "class")), "Have the function return it."
            raise refuse(argument, "left out when tune names a function", given, way_out)
    function = find(section.tune, below(key_path, "tune"))
    if isinstance(function, type) or not callable(function):
        way_out = "Try mymodule.build, where build(trial) returns an estimator."
        raise refuse(below(key_path, "tune"), "a space, or a function of a trial", section.tune, way_out)
    simplest = build_value(section.simplest, below(key_path, "simplest"))
    sampler = build_value(section.sampler, below(key_path, "sampler"))
    with at(key_path):
        model = Tune(function, n=section.n, sampler=sampler, simplest=simplest)
        return prepared(model) if section.prepare else model


def _search(section: _ModelSection, estimator: Any, key_path: str) -> Any:
    given = section.model_fields_set
    is_drawn = section.sample is not None or section.tune is not None
    if len(given & {"grid", "sample", "tune"}) > 1 or ("n" in given and not is_drawn):
        raise InputError(f"{key_path} must have either grid, or sample or tune with an optional n. Keep one.")
    if "sampler" in given and section.tune is None:
        raise InputError(f"{key_path}.sampler must go with tune; there is none. Remove it, or add tune.")
    simplest = build_value(section.simplest, below(key_path, "simplest"))
    sampler = build_value(section.sampler, below(key_path, "sampler"))
    kind = next((name for name in ("sample", "tune") if getattr(section, name) is not None), "grid")
    space = _spaces(getattr(section, kind) or {}, below(key_path, kind), samples=is_drawn)
    if section.stages is not None:
        check_keys(section.stages, ["iterations", "every", "patience", "refit"], below(key_path, "stages"))
    with at(key_path):
        if section.stages is not None:
            if not is_drawn and simplest is None:
                return Stages(estimator, grid=space or None, **section.stages)
            estimator = Stages(estimator, **section.stages)
        if kind == "tune":
            return Tune(estimator, space, n=section.n, sampler=sampler, simplest=simplest)
        if kind == "sample":
            return Sample(estimator, space, n=section.n, simplest=simplest)
        return Grid(estimator, space, simplest=simplest)


def _spaces(raw: Any, key_path: str, samples: bool) -> Any:
    if isinstance(raw, list):
        return [_spaces(space, f"{key_path}[{place}]", samples) for place, space in enumerate(raw)]
    if not isinstance(raw, dict):
        raise refuse(key_path, "a mapping of parameters to values", raw, "Try {C: [1, 10]}.")
    return {name: build_values(values, below(key_path, name), samples) for name, values in raw.items()}


def build_values(raw: Any, key_path: str, samples: bool = False) -> Any:
    """A list, evenly spaced numbers, or with `samples` a distribution. Bounds are always included."""
    if isinstance(raw, list) or (samples and isinstance(raw, dict) and "class" in raw):
        return build_value(raw, key_path)
    if not isinstance(raw, dict) or len(raw) != 1:
        raise refuse(key_path, "a list of values", raw, f"For one value, write [{raw}].")
    ((name, bounds),) = raw.items()
    check_keys(raw, [*_SPACINGS, *(_DISTRIBUTIONS if samples else ())], key_path)
    key_path, is_spacing = below(key_path, name), name in _SPACINGS
    is_sound = (
        isinstance(bounds, list)
        and len(bounds) == 2 + is_spacing
        and all(is_number(each) and abs(each) < 1e18 for each in bounds)
        and bounds[0] < bounds[1]
        and (bounds[0] > 0 or name not in ("geomspace", "loguniform"))
        and (name != "randint" or all(map(is_whole, bounds)))
        and (not is_spacing or (is_whole(bounds[2]) and 1 <= bounds[2] <= _MOST_VALUES))
    )
    if not is_sound:
        rule = "[low, high, count]" if is_spacing else "[low, high]"
        way_out = "Low is below high, above 0 on a logarithmic scale, and whole for randint."
        raise refuse(key_path, rule, bounds, way_out)
    if not is_spacing:
        return _DISTRIBUTIONS[name](*bounds)
    values = [float(f"{value:.12g}") for value in getattr(np, name)(*bounds)]
    are_whole = all(map(is_whole, bounds)) and all(value.is_integer() for value in values)
    return [int(value) for value in values] if are_whole else values
