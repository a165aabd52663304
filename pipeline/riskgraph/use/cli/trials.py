"""`riskgraph trials`, which lists the settings that a stored run tried."""

from pathlib import Path
from typing import Annotated

from typer import Option

from riskgraph.use.cli.common import Json, RunId, Store, check_not_data, say, say_json, store_of, tell


def trials(
    store: Store,
    run: RunId = None,
    export: Annotated[Path | None, Option(metavar="FILE", help="Write the table: .csv, .md or .tex.")] = None,
    as_json: Json = False,
) -> None:
    """List the settings that a stored run tried, in that order."""
    from riskgraph.conclude.runs.run import contents_of
    from riskgraph.conclude.runs.run import open as open_run
    from riskgraph.conclude.runs.summary import text_table, wrapped
    from riskgraph.conclude.runs.trials import NUMERIC_COLUMNS, all_trials, trial_rows
    from riskgraph.describe.models import labels
    from riskgraph.keep.results.contents import as_records

    opened = open_run(store_of(store), run=run)
    contents = contents_of(opened)
    if export is not None:
        from riskgraph.use.report.export import export_table
        from riskgraph.use.report.trials import exported_trials

        check_not_data("--export", export, [opened])
        tell(f"Wrote {export_table(exported_trials(contents), export)}")
    if as_json:
        frame = opened.trials()
        records = as_records(frame.iloc[:, frame.columns.get_loc("risk") :])
        settings = ((model.model, each.params) for model in all_trials(contents) for each in model.settings)
        rows = [
            {"model": model, "params": labels.as_json(params), **record}
            for (model, params), record in zip(settings, records, strict=True)
        ]
        say_json({"run": opened.id, "loss": contents.metadata.loss, "trials": rows})
    else:
        table, caption = trial_rows(contents)
        say("\n".join([*text_table(table, NUMERIC_COLUMNS), wrapped(caption)]).rstrip())
