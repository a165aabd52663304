"""A run at a glance, as text and as HTML."""

import html
import textwrap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from riskgraph.conclude.checks.few_units import concentration_notices
from riskgraph.conclude.figures import digits_of
from riskgraph.conclude.inference.estimates import Estimates, estimate_arrays, estimate_frame
from riskgraph.conclude.inference.further_rows import growth
from riskgraph.conclude.runs.verdict import (
    estimate_digits,
    headline,
    loss_words,
    verdict_of_estimates,
    verdict_of_selection,
)
from riskgraph.describe.models.labels import SELECTED
from riskgraph.errors import Notice, counted
from riskgraph.keep.results.contents import RunContents, as_records, segment_names
from riskgraph.keep.results.holding import holding
from riskgraph.keep.results.metadata import RunMetadata
from riskgraph.keep.results.scheme_results import Scored
from riskgraph.keep.results.summaries import described

if TYPE_CHECKING:
    from riskgraph.compute.planning.study import Study

_MOST_ROWS = 20
_WIDTH = 100


class LossTable(NamedTuple):
    """The models' figures by one loss, as text.

    `rows` begins with the headings. The second column holds numbers. `loss` is as `score` takes it.
    """

    loss: Any
    rows: list[list[str]]
    caption: str


class Summary(NamedTuple):
    """What a run shows of itself, in a terminal, a notebook or a report.

    The verdict is about the first of the `tables`.
    """

    heading: list[str]
    tables: list[LossTable]
    verdict: str
    notices: list[tuple[str, str]]


@holding()
def summarise(run: RunContents, loss: Any = None) -> Summary:
    metadata, counts = run.metadata, run.metadata.counts
    roles = {"select": metadata.select, "estimate": metadata.estimate}
    schemes = [f"{role} by {scheme}" for role, scheme in roles.items() if scheme]
    outcomes = {"computed": counts.computed, "reused": counts.reused, "failed": counts.failed}
    parts = ", ".join(f"{count:,} {name}" for name, count in outcomes.items() if count)
    target = f" of {metadata.origin['target']!r}" if "target" in metadata.origin else ""
    heading = [
        f"Run {described(metadata)}: {metadata.task}{target} on {metadata.rows:,} rows; {', '.join(schemes)}",
        f"{counted(len(run.labels), 'candidate')}, {counted(counts.fits, 'fit')} ({parts})",
    ]
    heading += protocol_lines(
        metadata, metadata.select, metadata.rows, metadata.trained_rows, "time" in run.data
    )
    if names := segment_names(run.stored):
        heading.append(f"Segments, for the report and for estimate(by=) or show --by: {', '.join(names)}")
    scored, found = _measure(run, loss)
    tables = [_table(run, loss, scored, found, is_first=True)]
    tables += [_table(run, name, *_measure(run, name), is_first=False) for name in _further_losses(run, loss)]
    return Summary(heading, tables, _verdict(run, scored, found), [*_notices(run, scored, found)])


def protocol_lines(
    study: "Study | RunMetadata", select: object, rows: int, trained_rows: int | None, has_time: bool
) -> list[str]:
    """A line on what riskgraph chose and on the kept model's rows, unless there is nothing to tell."""
    parts = []
    if study.chosen_for:
        halving = ", so settings that trail are dropped early" * str(select).startswith("Halving")
        parts.append(f"schemes chosen for {study.chosen_for}{halving}")
    if study.boosting:
        parts.append(f"boosting by {study.boosting}")
    if trained_rows is not None and trained_rows < rows:
        kept = f"the kept model is trained on {trained_rows:,} of the {rows:,} rows"
        kept += ", and misses the latest" * has_time
        is_offered = str(study.estimate).startswith("Holdout(") and not study.chosen_for
        parts.append(kept + " (for all, give the estimate's Holdout refit=True)" * is_offered)
    elif trained_rows is not None and (parts or "refit=" in str(study.estimate)):
        parts.append("the kept model is trained on all rows")
    line = "; ".join(parts)
    return [line[0].upper() + line[1:]] if parts else []


def _notices(run: RunContents, scored: Scored, found: Estimates | None) -> list[Notice]:
    """Those that the run holds cover only the losses that it was made with."""
    notices = list(run.metadata.notices)
    if found is not None and not scored.is_stored and (quoted := headline(run, found)) is not None:
        notices += concentration_notices(run.estimate, [scored], quoted)
    return list(dict.fromkeys(notices))


def _further_losses(run: RunContents, loss: Any) -> list[str]:
    return [facts.name for facts in run.metadata.losses[1:]] if loss is None else []


def _measure(run: RunContents, loss: Any) -> tuple[Scored, Estimates | None]:
    """The risks, and their estimates if the run has any."""
    if "estimate" not in run.stored:
        return run.selection.score(loss), None
    scored = run.estimate.score(loss)
    return scored, estimate_arrays(run.estimate, scored)


def _verdict(run: RunContents, scored: Scored, found: Estimates | None) -> str:
    return verdict_of_selection(run, scored) if found is None else verdict_of_estimates(run, scored, found)


def _table(run: RunContents, loss: Any, scored: Scored, found: Estimates | None, is_first: bool) -> LossTable:
    caption = f"{'Higher' if scored.facts.flipped else 'Lower'} is better."
    if found is None:
        rows, risks = _selection_rows(run, scored)
        named: list[int | None] = [run.best.candidate]
    else:
        rows, risks, named = _estimate_rows(run, scored, found), found.risk, [headline(run, found)]
        caption += f" Method: {', '.join(dict.fromkeys(found.method))}."
        if "selection" in run.stored:
            named.append(run.estimate.names.index(run.best.model))
        if is_first:
            rows = _with_remarks(run, rows, named[0])
            caption += f" {SELECTED} is the whole procedure, the choice of model included." * (len(named) > 1)
            if growth(run.estimate) > 1 and scored.facts.lowest is not None:
                caption += " Its interval allows for the kept model's further rows."
    if len(risks) > _MOST_ROWS:
        caption += f" The best {_MOST_ROWS} of {len(risks):,} are shown."
        # The rows that the verdict speaks of stay, even if they are not among the best.
        kept = {*np.argsort(risks, kind="stable")[:_MOST_ROWS].tolist(), *named}
        rows = [rows[0], *(row for place, row in enumerate(rows[1:]) if place in kept)]
    return LossTable(loss, rows, caption)


def _estimate_rows(run: RunContents, scored: Scored, found: Estimates) -> list[list[str]]:
    has_failed = (np.isnan(run.estimate["risk"][0]).any(axis=0)).tolist()
    shown, digits = found.shown(scored.facts), estimate_digits(run, scored.facts, found)
    each = zip(run.estimate.names, has_failed, shown.risk, shown.low, shown.high, strict=True)
    return [["model", loss_words(run, scored.facts), "95% interval"]] + [
        [str(name), "failed" if failed else digits.figure(risk), digits.interval(low, high)]
        for name, failed, risk, low, high in each
    ]


def _with_remarks(run: RunContents, rows: list[list[str]], quoted: int | None) -> list[list[str]]:
    """Adds each model's chosen setting, and points to the row that the verdict quotes."""
    names, chosen = run.estimate.names, run.metadata.chosen or {}
    if quoted is None or len(names) == 1:
        return rows
    remarks = chosen | {names[quoted]: "<- expect this" if "selection" in run.stored else "<- best here"}
    column = ["chosen" * any(chosen.values()), *(remarks.get(name, "") for name in names)]
    return [[*row, remark] for row, remark in zip(rows, column, strict=True)]


def _selection_rows(run: RunContents, scored: Scored) -> tuple[list[list[str]], np.ndarray]:
    risks = np.where(run.selection["can_win"], run.selection.mean(scored), np.nan)[run.entered]
    reasons = np.where(
        run.of_candidates("failed"), "failed", np.where(run.selection["can_win"], "–", "stopped")
    )
    rows, shown = [["candidate", loss_words(run, scored.facts), ""]], scored.facts.shown(risks)
    digits = digits_of(shown, lead=run.best.candidate)
    mark = "best" if scored.facts == run.metadata.losses[0] else "chosen"
    for number, (label, value) in enumerate(zip(run.labels[run.entered], shown, strict=True)):
        text = str(reasons[number]) if np.isnan(value) else digits.figure(value)
        rows.append([label, text, mark * (number == run.best.candidate)])
    return rows, risks


def text_table(rows: list[list[str]], right: tuple[int, ...] = (1,)) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            (c.rjust if place in right else c.ljust)(widths[place]) for place, c in enumerate(row)
        ).rstrip()
        for row in cells
    ]


def _folded(rows: list[list[str]]) -> list[list[str]]:
    """A long list of chosen settings goes on in further rows, so that the table keeps to the text's width."""
    if rows[0][-1] != "chosen":
        return rows
    room = max(_WIDTH // 3, _WIDTH - sum(max(map(len, each)) + 2 for each in [*zip(*rows, strict=True)][:-1]))
    folded = []
    for *cells, settings in rows:
        first, *more = textwrap.wrap(
            printable(settings), room, break_long_words=False, break_on_hyphens=False
        ) or [""]
        folded += [[*cells, first], *([*[""] * len(cells), line] for line in more)]
    return folded


def printable(text: str) -> str:
    """Users' names must not reach a terminal as control codes."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        printable(text), _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def as_text(run: RunContents, loss: Any = None) -> str:
    summary = summarise(run, loss)
    notices = [wrapped(f"Notice ({code}): {message}", "  ") for code, message in summary.notices]
    blocks = [
        [wrapped(line, "  ") for line in summary.heading],
        *([*text_table(_folded(table.rows)), wrapped(table.caption)] for table in summary.tables),
        notices,
        [wrapped(summary.verdict)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


@holding()
def as_object(run: RunContents, loss: Any = None) -> dict[str, Any]:
    """The summary for JSON, where risks stay lower-is-better, and a score stands under its own name."""
    scored, found = _measure(run, loss)
    measured = [(scored, found), *(_measure(run, name) for name in _further_losses(run, loss))]
    tables = {
        by.facts.name: [] if each is None else as_records(estimate_frame(each, run.estimate.names, by.facts))
        for by, each in measured
    }
    return {
        **run.metadata.as_json("run", "rows", "task", "best", "counts"),
        "notices": [notice._asdict() for notice in _notices(run, scored, found)],
        "name": run.metadata.run_name,
        "estimate": tables.pop(scored.facts.name),
        "loss": scored.facts.name,
        **({"other_losses": tables} if tables else {}),
        "verdict": _verdict(run, scored, found),
    }


def as_html(run: RunContents) -> str:
    summary, escape = summarise(run), html.escape

    def row(cells: list[str], tag: str) -> str:
        sides = ["right" if place == 1 else "left" for place in range(len(cells))]
        return (
            "<tr>"
            + "".join(
                f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            + "</tr>"
        )

    tables = "".join(
        f"<table><thead>{row(table.rows[0], 'th')}</thead>"
        f"<tbody>{''.join(row(cells, 'td') for cells in table.rows[1:])}</tbody></table>"
        f"<p><small>{escape(table.caption)}</small></p>"
        for table in summary.tables
    )
    notices = "".join(
        f"<li><code>{escape(code)}</code> {escape(text)}</li>" for code, text in summary.notices
    )
    small_print = "<br>".join(map(escape, summary.heading))
    # These classes keep a notebook from reading names with $ as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(summary.verdict)}</strong></p>'
        f"{tables}<ul>{notices}</ul><p><small>{small_print}</small></p></div>"
    )
