"""A run at a glance, as text and as HTML."""

import html
import textwrap
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from riskgraph.conclude.checks.few_units import concentration_notices
from riskgraph.conclude.inference.estimates import estimate_frame
from riskgraph.conclude.inference.operating_points import has_operating_points, operating_points
from riskgraph.conclude.inference.quantile_shares import share_below_text, with_share_below
from riskgraph.conclude.runs.loss_table import WIDTH, Detail, LossTable, Measured, loss_table, measure
from riskgraph.conclude.runs.operating_points import operating_point_table
from riskgraph.conclude.runs.scheme_words import protocol_words
from riskgraph.conclude.runs.table_notes import notes
from riskgraph.conclude.runs.targets import target_detail
from riskgraph.conclude.runs.trials import count_candidates
from riskgraph.conclude.runs.verdict import (
    Verdict,
    headline,
    scope_notes,
    verdict_of_estimates,
    verdict_of_selection,
)
from riskgraph.errors import Notice, counted
from riskgraph.keep.results.contents import RunContents, as_records, segment_names
from riskgraph.keep.results.holding import holding
from riskgraph.keep.results.metadata import RunMetadata

if TYPE_CHECKING:
    from riskgraph.compute.planning.study import Study

ByTarget = Literal["briefly", "in full"] | None


class Summary(NamedTuple):
    """What a run shows of itself, in a terminal, a notebook or a report.

    The verdict is about the first of the losses that are `measured`.
    """

    heading: list[str]
    measured: list[Measured]
    table: LossTable
    details: list[Detail]
    verdict: str
    notices: list[Notice]


@holding()
def summarise(run: RunContents, loss: Any = None, by_target: ByTarget = "briefly") -> Summary:
    """`by_target` says how much to tell of each of several targets. A report has a section for that."""
    measured = measure(run, loss)
    verdict = _verdict(run, measured[0])
    table = loss_table(run, measured, verdict)
    said = (share_below_text(run.estimate, by, headline(run, found)) for _, by, found in measured if found)
    details = [Detail(text) for text in said if text]
    if detail := _target_detail(run, measured[0], by_target):
        details.append(detail)
    if has_operating_points(run):
        caption, rows, frame = operating_point_table(run)
        details.append(Detail(caption, rows, tuple(range(len(rows[0])))[-3:], "operating-point", frame))
    if table.settings:
        is_chosen = "selection" in run.stored and "estimate" in run.stored
        heading = [table.rows[0][0], "chosen settings" if is_chosen else "settings"]
        details.append(Detail("", [heading, *map(list, table.settings.items())]))
    return Summary(_heading(run), measured, table, details, verdict.text, _notices(run, measured[0]))


def _target_detail(run: RunContents, measured: Measured, by_target: ByTarget) -> Detail | None:
    _, scored, found = measured
    if by_target and "target" in run.data and found and (quoted := headline(run, found)) is not None:
        return target_detail(run, scored, quoted, by_target == "in full")
    return None


def _heading(run: RunContents) -> list[str]:
    metadata, counts = run.metadata, run.metadata.counts
    outcomes = {"computed": counts.computed, "reused": counts.reused, "failed": counts.failed}
    parts = ", ".join(f"{count:,} {name}" for name, count in outcomes.items() if count)
    task = f"{metadata.run_name}: {metadata.task}" if metadata.run_name else metadata.task.capitalize()
    target = f" of {metadata.origin['target']!r}" if "target" in metadata.origin else ""
    if "target" in run.data:
        target = f" of {len(run.data['target']):,} targets"
    events = f" with {run.data['event'].sum():,} events" if "event" in run.data else ""
    segments = segment_names(run.stored)
    return [
        f"{task}{target} on {metadata.rows:,} rows{events}: {counted(count_candidates(run), 'candidate')}, "
        f"{counted(counts.fits, 'fit')} ({parts})",
        protocol_words(run),
        *protocol_lines(metadata, metadata.select, metadata.rows, metadata.trained_rows, "time" in run.data),
        *[f"Segments: {', '.join(segments)}"] * bool(segments),
    ]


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
        # Only a plan can still be changed.
        is_offered = not isinstance(study, RunMetadata) and not study.chosen_for
        is_offered &= str(study.estimate).startswith("Holdout(")
        parts.append(kept + " (for all, give the estimate's Holdout refit=True)" * is_offered)
    elif trained_rows is not None and (parts or "refit=" in str(study.estimate)):
        parts.append("the kept model is trained on all rows")
    line = "; ".join(parts)
    return [line[0].upper() + line[1:]] if parts else []


def _notices(run: RunContents, measured: Measured) -> list[Notice]:
    """Those that the run holds cover only the losses that it was made with."""
    notices, (_, scored, found) = list(run.metadata.notices), measured
    if found is not None and not scored.is_stored and (quoted := headline(run, found)) is not None:
        notices += concentration_notices(run.estimate, [scored], quoted)
    return list(dict.fromkeys(notices))


def _verdict(run: RunContents, measured: Measured) -> Verdict:
    _, scored, found = measured
    return verdict_of_selection(run, scored) if found is None else verdict_of_estimates(run, scored, found)


def text_table(rows: list[list[str]], right: tuple[int, ...] = (1,)) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            (c.rjust if place in right else c.ljust)(widths[place]) for place, c in enumerate(row)
        ).rstrip()
        for row in cells
    ]


def wide_table(rows: list[list[str]], right: Collection[int]) -> list[str]:
    """Columns for which the text has no room go on in a further block, beside the rows' names again."""
    widths = [max(len(printable(cell)) for cell in column) + 2 for column in zip(*rows, strict=True)]
    # A last column of remarks stays in the first block.
    last = [len(widths) - 1] * (len(widths) - 1 not in right)
    blocks = [[0, 1, *last]]
    for place in range(2, len(widths) - len(last)):
        if place in right and sum(widths[each] for each in [*blocks[-1], place]) - 2 > WIDTH:
            blocks.append([0])
        blocks[-1] = sorted([*blocks[-1], place])
    lines = []
    for block in blocks:
        sides = tuple(number for number, place in enumerate(block) if place in right)
        lines += ["", *text_table([[row[place] for place in block] for row in rows], sides)]
    return lines[1:]


def _folded(rows: Sequence[list[str]]) -> list[list[str]]:
    """A long last cell goes on in further rows, so that the table keeps to the text's width."""
    room = max(WIDTH // 3, WIDTH - sum(max(map(len, each)) + 2 for each in [*zip(*rows, strict=True)][:-1]))
    folded = []
    for *cells, last in rows:
        first, *more = textwrap.wrap(
            printable(last), room, break_long_words=False, break_on_hyphens=False
        ) or [""]
        folded += [[*cells, first], *([*[""] * len(cells), line] for line in more)]
    return folded


def printable(text: str) -> str:
    """Users' names must not reach a terminal as control codes."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        printable(text), WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def as_text(run: RunContents, loss: Any = None, by_target: ByTarget = "briefly") -> str:
    summary = summarise(run, loss, by_target)
    blocks = [
        [wrapped(line, "  ") for line in summary.heading],
        [*wide_table(summary.table.rows, summary.table.numeric), wrapped(summary.table.caption)],
        *(
            [
                *[wrapped(each.text)] * bool(each.text),
                *(text_table(_folded(each.rows), each.numeric) if each.rows else []),
            ]
            for each in summary.details
        ),
        [wrapped(f"Notice ({code}): {message}", "  ") for code, message in summary.notices],
        [wrapped(summary.verdict)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


@holding()
def as_object(run: RunContents, loss: Any = None, by_target: ByTarget = "briefly") -> dict[str, Any]:
    """The summary for JSON, where risks stay lower-is-better, and a score stands under its own name."""
    measured = measure(run, loss)
    facts, verdict = measured[0].scored.facts, _verdict(run, measured[0])
    tables = {each.scored.facts.name: _records(run, each) for each in measured}
    return {
        **run.metadata.as_json("run", "rows", "task", "best", "counts"),
        "notices": [notice._asdict() for notice in _notices(run, measured[0])],
        "name": run.metadata.run_name,
        "schemes": run.metadata.as_json("select", "estimate"),
        "estimate": tables.pop(facts.name),
        "loss": facts.name,
        **({"other_losses": tables} if tables else {}),
        **({"operating_point": as_records(operating_points(run))} if has_operating_points(run) else {}),
        **_about_target(run, measured[0], by_target),
        "verdict": verdict.text,
        "notes": [
            *scope_notes(run, [each.scored.facts for each in measured]),
            *notes(run, facts, measured[0].found, verdict),
        ],
    }


def _about_target(run: RunContents, measured: Measured, by_target: ByTarget) -> dict[str, Any]:
    if "horizon" in run.data:
        return {"events": int(run.data["event"].sum()), "horizons": run.data["horizon"].tolist()}
    if "target" not in run.data:
        return {}
    about: dict[str, Any] = {"targets": (names := run.data.truth.target_names)}
    if (detail := _target_detail(run, measured, by_target)) and (frame := detail.frame) is not None:
        about["by_target"] = as_records(frame.reset_index().assign(target=names * len(run.estimate.names)))
    return about


def _records(run: RunContents, measured: Measured) -> list[dict[str, Any]]:
    _, scored, found = measured
    if found is None:
        return []
    frame = estimate_frame(found, run.estimate.names, scored.facts)
    return as_records(with_share_below(frame, run.estimate, scored, 0.95))


def as_html(run: RunContents) -> str:
    summary = summarise(run)
    parts = [html_table(summary.table.rows, summary.table.numeric), small_print([summary.table.caption])]
    for each in summary.details:
        parts += [f"<p>{html.escape(each.text)}</p>"] * bool(each.text)
        parts += [html_table(each.rows, each.numeric, wraps=not each.numeric)] if each.rows else []
    notices = "".join(
        f"<li><code>{html.escape(code)}</code> {html.escape(text)}</li>" for code, text in summary.notices
    )
    return html_view(summary.verdict, [*parts, f"<ul>{notices}</ul>", small_print(summary.heading)])


def html_view(verdict: str, parts: list[str]) -> str:
    # These classes keep a notebook from reading names with $ as mathematics.
    opening = f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{html.escape(verdict)}</strong></p>'
    return f"{opening}{''.join(parts)}</div>"


def small_print(lines: Iterable[str]) -> str:
    return f"<p><small>{'<br>'.join(map(html.escape, lines))}</small></p>"


def html_table(rows: Sequence[list[str]], numeric: Collection[int], wraps: bool = False) -> str:
    def row(cells: list[str], tag: str) -> str:
        style = "padding:.2em .6em;" + "white-space:nowrap;" * (not wraps) + "opacity:.7;" * (not cells[0])
        sides = ["right" if place in numeric else "left" for place in range(len(cells))]
        each = zip(map(html.escape, cells), sides, strict=True)
        return "".join(f'<{tag} style="{style}text-align:{side}">{cell}</{tag}>' for cell, side in each)

    body = "".join(f"<tr>{row(cells, 'td')}</tr>" for cells in rows[1:])
    table = f"<table><thead><tr>{row(rows[0], 'th')}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div style="overflow-x:auto">{table}</div>'
