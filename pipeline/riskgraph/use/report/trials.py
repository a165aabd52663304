"""The settings that were tried, as a table of the report and as a file."""

import pandas as pd

from riskgraph.conclude.runs.trials import NUMERIC_COLUMNS, all_trials, trial_rows, trials_frame
from riskgraph.keep.results.contents import RunContents
from riskgraph.use.report.parts import TableView, table

_BEST_SETTINGS = 5


def trial_tables(run: RunContents) -> list[TableView]:
    """One table, or none if no model had a choice of settings."""
    if (most := max(len(each.settings) for each in all_trials(run))) < 2:
        return []
    (rows, remarks), frame = trial_rows(run, _BEST_SETTINGS), exported_trials(run)
    which = f"best {_BEST_SETTINGS} settings" if most > _BEST_SETTINGS else "settings, from the best"
    sentences = [
        f"Each search's {which}.",
        remarks,
        f"The downloads hold all {len(frame):,}, in the order tried.",
    ]
    return [table(rows, NUMERIC_COLUMNS, " ".join(filter(None, sentences)), "trials", frame)]


def exported_trials(run: RunContents) -> pd.DataFrame:
    """A blank in a file is a parameter that the setting lacks, so a value of None is written out."""
    frame = trials_frame(run)
    mixed = (name for name, column in frame.items() if column.dtype == object)
    return frame.assign(
        **{name: frame[name].map(lambda each: "None" if each is None else each) for name in mixed}
    )
