"""A run at a glance, as text and as HTML."""

import html
import math
import textwrap
from typing import Any, NamedTuple

import numpy as np

from riskgraph.errors import counted
from riskgraph.inference.estimates import Estimates, estimate_arrays
from riskgraph.models.labels import SELECTED
from riskgraph.results.contents import RunContents
from riskgraph.results.scheme_results import Scored
from riskgraph.runs.verdict import figure, loss_words, verdict, verdict_of_estimates

_MOST_ROWS = 20
_WIDTH = 100


class Summary(NamedTuple):
    """`rows` begins with the headings. The second column holds numbers."""

    heading: list[str]
    rows: list[list[str]]
    caption: str
    verdict: str
    notices: list[tuple[str, str]]


def summarise(run: RunContents, loss: Any = None) -> Summary:
    metadata, counts = run.metadata, run.metadata.counts
    roles = {"select": metadata.select, "estimate": metadata.estimate}
    schemes = [f"{role} by {scheme}" for role, scheme in roles.items() if scheme]
    outcomes = {"computed": counts.computed, "reused": counts.reused, "failed": counts.failed}
    parts = ", ".join(f"{count:,} {name}" for name, count in outcomes.items() if count)
    target = f" of {metadata.origin['target']!r}" if "target" in metadata.origin else ""
    heading = [
        f"Run {metadata.run}: {metadata.task}{target} on {metadata.rows:,} rows; {', '.join(schemes)}",
        f"{counted(len(run.labels), 'candidate')}, {counted(counts.fits, 'fit')} ({parts})",
    ]
    scored, found, conclusion = _conclude(run, loss)
    rows, risks, caption = (
        _selection_rows(run, scored) if found is None else _estimate_rows(run, scored, found)
    )
    if len(risks) > _MOST_ROWS:
        caption += f" The best {_MOST_ROWS} of {len(risks):,} are shown."
        rows = [
            rows[0],
            *(rows[1 + place] for place in np.sort(np.argsort(risks, kind="stable")[:_MOST_ROWS])),
        ]
    notices = [(notice.code, notice.message) for notice in metadata.notices]
    return Summary(heading, rows, caption, conclusion, notices)


def _conclude(run: RunContents, loss: Any) -> tuple[Scored, Estimates | None, str]:
    """The risks, their estimates if the run has any, and the verdict."""
    if "estimate" not in run.stored:
        return run.selection.score(loss), None, verdict(run, loss)
    scored = run.estimate.score(loss)
    found = estimate_arrays(run.estimate, scored)
    return scored, found, verdict_of_estimates(run, scored, found)


def _estimate_rows(
    run: RunContents, scored: Scored, found: Estimates
) -> tuple[list[list[str]], np.ndarray, str]:
    has_failed = (np.isnan(run.estimate["risk"][0]).any(axis=0)).tolist()
    chosen = run.metadata.chosen or {}
    rows = [["model", loss_words(run, scored.facts), "95% interval", *(["chosen"] if chosen else [])]]
    figures = found.shown(scored.facts)[:4]
    for name, failed, risk, se, low, high in zip(run.estimate.names, has_failed, *figures, strict=True):
        limits = "–" if math.isnan(low) else f"{figure(low, se)} to {figure(high, se)}"
        rows.append([str(name), "failed" if failed else figure(risk, se), limits])
        rows[-1] += [chosen.get(name, "")] if chosen else []
    methods = ", ".join(dict.fromkeys(found.method))
    caption = f"{'Higher' if scored.facts.flipped else 'Lower'} is better. Method: {methods}."
    if chosen:
        caption += f" {SELECTED} is the whole procedure, the choice of model included."
    return rows, found.risk, caption


def _selection_rows(run: RunContents, scored: Scored) -> tuple[list[list[str]], np.ndarray, str]:
    risks = np.where(run.selection["can_win"], run.selection.mean(scored), np.nan)
    reasons = np.where(
        run.of_candidates("failed"), "failed", np.where(run.selection["can_win"], "–", "dropped")
    )
    rows = [["candidate", loss_words(run, scored.facts), ""]]
    for number, (label, risk) in enumerate(zip(run.labels, risks, strict=True)):
        shown = str(reasons[number]) if np.isnan(risk) else figure(scored.facts.shown(risk))
        rows.append([label, shown, "best" * (number == run.best.candidate)])
    return rows, risks, f"{'Higher' if scored.facts.flipped else 'Lower'} is better."


def text_table(rows: list[list[str]], right: tuple[int, ...] = (1,)) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            (c.rjust if place in right else c.ljust)(widths[place]) for place, c in enumerate(row)
        ).rstrip()
        for row in cells
    ]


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
        [*text_table(summary.rows), wrapped(summary.caption)],
        notices,
        [wrapped(summary.verdict)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def as_object(run: RunContents, loss: Any = None) -> dict[str, Any]:
    """For JSON, where risks stay lower-is-better."""
    scored, found, conclusion = _conclude(run, loss)
    return {
        **run.metadata.as_json("run", "rows", "task", "best", "counts", "notices"),
        "estimate": [] if found is None else found.records(run.estimate.names),
        "loss": scored.facts.name,
        "verdict": conclusion,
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

    body = "".join(row(cells, "td") for cells in summary.rows[1:])
    notices = "".join(
        f"<li><code>{escape(code)}</code> {escape(text)}</li>" for code, text in summary.notices
    )
    small_print = "<br>".join(map(escape, [summary.caption, *summary.heading]))
    # These classes keep a notebook from reading names with $ as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(summary.verdict)}</strong></p>'
        f"<table><thead>{row(summary.rows[0], 'th')}</thead><tbody>{body}</tbody></table>"
        f"<ul>{notices}</ul><p><small>{small_print}</small></p></div>"
    )
