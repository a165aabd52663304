"""`riskgraph init`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from riskgraph.errors import InputError, refuse
from riskgraph.use.cli.output import say
from riskgraph.use.workflow.naming import SUFFIXES

_DATA = "example.csv"
_WORKFLOW = f"""\
# Check this study with `riskgraph plan`, and run it with `riskgraph run`. Paths are relative to this file.
data:
  path: {_DATA}   # the UCI wine data (Aeberhard and Forina, CC BY 4.0), as scikit-learn ships it
  target: cultivar
  # group: customer   # rows of one group are never split
  # time: date        # the past always precedes the future
  # drop: [notes]

models:
  baseline: baseline                 # a preset: the task's estimator, a grid and preprocessing
  linear: linear
  neighbours: {{preset: neighbours, grid: {{n_neighbors: [45, 15, 5, 1]}}}}
  svm:
    class: sklearn.svm.SVC           # any scikit-learn-compatible class
    prepare: true                    # impute, encode and scale inside each split
    sample: {{C: {{loguniform: [0.1, 100]}}}}
    n: 5

select: same_folds                   # choose the best candidate...
estimate: {{kfold: {{k: 5, repeats: 2}}}}  # ...and measure how good that choice is
loss: zero_one
store: results/example
"""


def command(
    path: Annotated[Path, Argument(help="The workflow to write, or a folder for it.")] = Path(
        "workflow.yaml"
    ),
) -> None:
    """Write an example workflow and its data, ready to run and to edit."""
    from sklearn.datasets import load_wine

    workflow = path if path.suffix.lower() in SUFFIXES else path / "workflow.yaml"
    wine = load_wine(as_frame=True)
    table = wine.data.assign(cultivar=wine.target_names[wine.target])
    files = {workflow: _WORKFLOW, workflow.parent / _DATA: table.to_csv(index=False)}
    for file in files:
        if file.exists():
            raise InputError(f"init never overwrites, and {str(file)!r} exists. Give another folder.")
    try:
        workflow.parent.mkdir(parents=True, exist_ok=True)
        for file, content in files.items():
            file.write_text(content, encoding="utf-8")
    except OSError as error:
        raise refuse(
            "path", "one that can be written", str(path), f"{error.strerror}; give another."
        ) from None
    say(f"Wrote {workflow} and {workflow.parent / _DATA}. Next: riskgraph run {shlex.quote(str(workflow))}")
