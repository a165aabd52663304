"""The section of a report on the segments that a run stores."""

from functools import partial
from typing import Any

from riskgraph.conclude.runs.segments import NUMERIC_COLUMNS, segment_view
from riskgraph.errors import InputError
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.segments import segment_names
from riskgraph.use.report.parts import PageSection, pictures, table
from riskgraph.use.report.plots.by_segment import draw_segments


def segment_sections(run: RunContents, loss: Any) -> list[PageSection]:
    sections = []
    for number, name in enumerate(segment_names(run.stored), 1):
        title = f"Does it do worse in some segments of {name}?"
        try:
            view = segment_view(run, name, loss)
        except InputError as error:
            sections.append(PageSection(title, f"They were not scored: {error}"))
            continue
        drawn = pictures(partial(draw_segments, run, view.frame, view.model, loss))
        caption = f"{view.caption} The downloads hold every model."
        shown = table(view.rows, NUMERIC_COLUMNS, caption, f"segments-{number}", view.frame)
        sections.append(PageSection(title, view.finding, drawn, [shown]))
    return sections
