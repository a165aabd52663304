"""Predictions made elsewhere, as a workflow names them: a column of the data, or a file."""

from pathlib import Path
from typing import Any

import pandas as pd

from riskgraph.describe.models.predictions import Predictions
from riskgraph.describe.reading.columns import as_kind, as_text, guess_kind
from riskgraph.describe.reading.files import load_cells
from riskgraph.describe.reading.format_options import FormatOptions
from riskgraph.errors import check_choice, refuse
from riskgraph.use.workflow.paths import resolve
from riskgraph.use.workflow.sections import Section, at, below, parse


class _PredictionsSection(Section):
    path: str | None = None
    column: str | list[str | int] | None = None


def build_predictions(raw: Any, key_path: str, folder: Path, data: dict[str, Any]) -> Predictions:
    """`data` holds the options by which the data is read. A file with its id column is matched by that."""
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
