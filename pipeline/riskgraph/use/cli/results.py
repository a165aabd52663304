"""`riskgraph show`, `compare`, `changes` and `report`, which present stored runs."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

from riskgraph.errors import InputError, listed, refuse
from riskgraph.use.cli.common import Json, RunId, Store, check_not_data, say, say_json, store_of, tell
from riskgraph.users import current_user

if TYPE_CHECKING:
    import pandas as pd

    from riskgraph.conclude.runs.run import Run

Loss = Annotated[str | None, Option(metavar="NAME", help="By default the loss that the run selected by.")]
RunOrName = Annotated[
    str | None,
    Option("--run", metavar="ID", help="A run's id or name, or its data set's; by default the latest."),
]
By = Annotated[
    str | None, Option(metavar="COL", help="Break it down by a stored segment, or with 'target' by target.")
]


def show(
    store: Store,
    run: RunId = None,
    loss: Annotated[
        str | None, Option(metavar="NAME", help="Score the same winners by another loss.")
    ] = None,
    by: By = None,
    failures: Annotated[bool, Option("--failures", help="List the fits that failed.")] = False,
    fits: Annotated[bool, Option("--fits", help="Count each model's fits, and how they were made.")] = False,
    gains: Annotated[bool, Option("--gains", help="List what flagging each further tenth catches.")] = False,
    winners: Annotated[bool, Option("--winners", help="List each model's speed and size.")] = False,
    margin: Annotated[float | None, Option(metavar="X", help="And which are within X of the best.")] = None,
    as_json: Json = False,
) -> None:
    """Show a stored run."""
    from riskgraph.conclude.changes.differences import provenance_object, provenance_words
    from riskgraph.conclude.runs.operating_points import gains_table
    from riskgraph.conclude.runs.run import contents_of
    from riskgraph.conclude.runs.run import open as open_run
    from riskgraph.conclude.runs.segments import segment_text, segment_view
    from riskgraph.conclude.runs.summary import as_object, as_text, printable, text_table, wrapped
    from riskgraph.conclude.runs.targets import is_by_target
    from riskgraph.conclude.runs.winners import winners_text, winners_view
    from riskgraph.keep.results.contents import as_records
    from riskgraph.keep.results.summaries import described
    from riskgraph.use.cli import by_target
    from riskgraph.use.diagnostics.stored import diagnostics_made_with

    opened = open_run(store_of(store), run=run)
    contents, diagnostics = contents_of(opened), diagnostics_made_with(opened)
    of_targets = by_target.target_view(contents, loss) if is_by_target(contents, by) else None
    view = None if by is None or of_targets else segment_view(contents, by, loss)
    costs = winners_view(contents, loss, margin) if winners or margin is not None else None
    caught = opened.gains() if gains else None
    if as_json:
        segments = {}
        if of_targets is not None:
            rows = as_records(of_targets.frame.reset_index())
            segments["targets"] = {"estimate": rows, "verdict": of_targets.finding}
        if view is not None:
            rows, notes = as_records(view.frame.reset_index()), view.frame.attrs["notes"]
            segments["segments"] = {"by": by, "estimate": rows, "notes": notes, "verdict": view.finding}
        say_json(
            {
                **as_object(contents, loss),
                **provenance_object(contents.metadata),
                **segments,
                **({} if caught is None else {"gains": as_records(caught)}),
                **({"winners": as_records(costs.frame)} if costs else {}),
                "diagnostics": [each._as_object() for each in diagnostics],
            }
        )
        return
    tell(f"Run {printable(described(contents.metadata))}")
    say(as_text(contents, loss))
    if (user := contents.metadata.user) and user != current_user():
        say(f"\nRun by {printable(user)}.")
    if words := provenance_words(contents.metadata):
        say("\n" + wrapped(f"Recorded with it: {', '.join(words)}", "  "))
    if caught is not None:
        text, cells = gains_table(caught)
        say("\n".join(["", wrapped(text), *text_table(cells, right=tuple(range(5)))]))
    if costs is not None:
        say(f"\n{winners_text(costs)}")
    if view is not None:
        say(f"\n{segment_text(view)}")
    if of_targets is not None:
        table = text_table(of_targets.rows, by_target.NUMERIC_COLUMNS)
        say("\n".join(["", *table, wrapped(of_targets.caption), "", wrapped(of_targets.finding)]))
    for diagnostic in diagnostics:
        say(f"\n{diagnostic!r}")
    if fits:
        say("\n" + "\n".join(text_table(_fit_rows(opened.fits), right=(1, 2, 3, 4, 5))))
    if failures:
        counts = contents.failures().groupby(["candidate", "status", "error"]).size()
        lines = [
            wrapped(f"{contents.labels[candidate]}: {count} {status}. {error}", "  ")
            for (candidate, status, error), count in counts.items()
        ]
        say("\n" + ("\n".join(lines) or "No fit failed."))


def _fit_rows(fits: "pd.DataFrame") -> list[list[str]]:
    rows = [["model", "fits", "computed", "by shared path", "reused", "seconds"]]
    for model, own in fits.groupby("model", sort=False):
        computed, reused = (f"{own['status'].eq(status).sum():,}" for status in ("computed", "reused"))
        by_path = f"{own['by_path'].sum():,}" if "by_path" in own else "–"
        rows.append([str(model), f"{len(own):,}", computed, by_path, reused, f"{own['seconds'].sum():,.2f}"])
    return rows


class _Comparison(NamedTuple):
    """What `compare` prints: the pairs to export, the text, and the other `facts` of its JSON.

    Over many data sets, `table` has the models' figures.
    """

    pairs: "pd.DataFrame"
    text: str
    facts: dict[str, Any]
    table: "pd.DataFrame | None" = None


def compare(
    stores: Annotated[list[str], Argument(help="The stores' folders or URLs.", show_default=False)],
    run: RunOrName = None,
    with_run: Annotated[str | None, Option(metavar="ID", help="The id or name of a second run.")] = None,
    against: Annotated[
        str | None, Option(metavar="NAME", help="Test only the pairs with this model; or name another run.")
    ] = None,
    margin: Annotated[float | None, Option(metavar="X", help="A difference too small to matter.")] = None,
    method: Annotated[str | None, Option(metavar="NAME", help="The test; the scheme has a default.")] = None,
    loss: Loss = None,
    by: By = None,
    level: Annotated[float, Option(metavar="P", help="Of the intervals and tests.")] = 0.95,
    export: Annotated[Path | None, Option(metavar="FILE", help="Write the pairs: .csv, .md or .tex.")] = None,
    table: Annotated[Path | None, Option(metavar="FILE", help="Likewise, the models' figures.")] = None,
    as_json: Json = False,
) -> None:
    """Test whether the differences between models are real.

    With one store, it compares the run's models. With two, or a second run's name, it compares two runs on
    the same rows and splits. With more, or a store of many data sets, it ranks the models over the data sets.
    """
    from riskgraph.conclude.runs.batches import missing_data_sets, open_batches
    from riskgraph.conclude.runs.ranking import missing_words
    from riskgraph.keep.results.contents import as_records
    from riskgraph.use.report.export import export_table

    options = {"loss": loss, "margin": margin, "method": method, "level": level}
    if len(stores) > 2 and with_run is not None:
        raise refuse("--with-run", "left out with three or more stores", with_run, "Give one or two.")
    stores = [store_of(each) for each in stores]
    is_two = len(stores) == 2 or with_run is not None
    runs = [_one_run(stores[0], run), _one_run(stores[-1], with_run)] if is_two else open_batches(stores, run)
    if len(runs) > 1 and against is not None:
        way_out = "Give one store, and name one of its runs with --run."
        raise refuse("--against", "left out when there are several runs", against, way_out)
    if by is not None:
        if len(runs) > 1 and not is_two:
            raise refuse("--by", "left out for many data sets", by, "Name one with --run.")
        options["by"] = by
    if is_two and table is not None:
        raise refuse("--table", "left out for two runs", str(table), "Use --export, or name one run.")
    if is_two:
        comparison = _compare_pairs(runs[0], runs[1], options)
    else:
        comparison = (
            _compare_pairs(runs[0], against, options) if len(runs) == 1 else _compare_ranks(runs, options)
        )
    if len(runs) == 1 and run is None and (missing := missing_data_sets(runs)):
        text = f"{comparison.text}\n{missing_words(missing)}"
        comparison = _Comparison(comparison.pairs, text, comparison.facts | {"missing": missing})
    if export is not None:
        check_not_data("--export", export, runs)
        tell(f"Wrote {export_table(comparison.pairs, export)}")
    if table is not None:
        check_not_data("--table", table, runs)
        if (figures := comparison.table) is None:
            figures = runs[0].estimate(loss=loss, level=level, by=by)
        tell(f"Wrote {export_table(figures, table)}")
    if as_json:
        say_json({**comparison.facts, "level": level, "pairs": as_records(comparison.pairs)})
    else:
        say(comparison.text)


def _one_run(store: str, run: str | None) -> "Run":
    from riskgraph.conclude.runs.batches import open_batch
    from riskgraph.conclude.runs.many_data_sets import data_set_name

    runs = open_batch(store, run)
    if len(runs) > 1:
        raise InputError(
            "Two runs are compared on one data set, and a store given has several: "
            f"{listed(map(data_set_name, runs))}. Name one with --run and --with-run."
        )
    return runs[0]


def _compare_pairs(run: "Run", against: "str | Run | None", options: dict[str, Any]) -> _Comparison:
    from riskgraph.conclude.runs.other_runs import model_or_run
    from riskgraph.conclude.runs.run import Run, contents_of
    from riskgraph.conclude.runs.summary import text_table, wrapped
    from riskgraph.conclude.runs.targets import is_by_target
    from riskgraph.keep.results.summaries import described
    from riskgraph.use.cli.by_target import facts_of_one, pairs_by_target, with_target_names
    from riskgraph.use.report.pairs import pair_caption, pair_rows, pair_verdict

    if isinstance(against, str) and against not in contents_of(run).estimate.names:
        against = Run(model_or_run(contents_of(run), against).stored)
    ids = {"run": run.id} | ({"with_run": against.id} if isinstance(against, Run) else {})
    if ids.get("with_run") == run.id:
        raise refuse("the second run", "another than the first", run.id, "Name it with --run or --with-run.")
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", UserWarning)
        pairs = run.compare(against=against, **options)
    for each in raised:
        tell(wrapped(f"Warning: {each.message}", "  "))
    if pairs.empty:
        raise InputError("compare needs two or more models, and this run has one. Add one, such as baseline.")
    contents = contents_of(run)
    facts = contents.estimate.score(options["loss"]).facts
    if is_of_targets := is_by_target(contents, options.get("by")):
        pairs, facts = with_target_names(pairs, contents), facts_of_one(contents, options["loss"])
    shown, heading = pairs, f"Run {described(contents.metadata)}"
    if isinstance(against, Run):
        role = "as 'other', " * (against.name in (None, run.name))
        heading += f", and {role}run {described(contents_of(against).metadata)}"
        names = {name: name.replace(f"(run {against.id})", "(other)") for name in [*pairs["a"], *pairs["b"]]}
        shown = pairs.assign(b=pairs["b"].map(names), better=pairs["better"].map(names.get))
    if is_of_targets:
        rows, verdict = pairs_by_target(contents, shown, facts, options["level"])
    else:
        rows, verdict = pair_rows(shown, facts, options["level"]), pair_verdict(shown, options["level"])
    notices = [wrapped(f"Notice ({code}): {text}", "  ") for code, text in run.notices.to_numpy()]
    first = 2 + ("by" in options)
    lines = [
        *(wrapped(heading, "  "), ""),
        *text_table(rows, (first, *range(first + 2, len(rows[0]) - 1))),
        *(wrapped(pair_caption(contents, pairs, facts, options["margin"])), ""),
        *([*notices, ""] if notices else []),
        wrapped(verdict),
    ]
    about = {"loss": facts.name, **contents.metadata.as_json("notices"), "verdict": verdict}
    return _Comparison(pairs, "\n".join(lines), ids | about)


def _compare_ranks(runs: "list[Run]", options: dict[str, Any]) -> _Comparison:
    from riskgraph.conclude.runs.many_data_sets import compare_runs
    from riskgraph.conclude.runs.ranking import ranking_verdict
    from riskgraph.keep.results.contents import as_records

    ranking = compare_runs(runs, **options)
    facts = {
        "runs": dict(zip(ranking.risks.index, (run.id for run in runs), strict=True)),
        "loss": ranking._facts.name,
        "ranks": as_records(ranking.ranks.to_frame()),
        "table": as_records(ranking.table().reset_index()),
        "tests": as_records(ranking.tests),
        "critical_difference": ranking.critical_difference,
        "left_out": ranking.left_out,
        "missing": ranking.missing,
        "notices": as_records(ranking.notices),
        "verdict": ranking_verdict(ranking),
    }
    return _Comparison(ranking.pairs, repr(ranking), facts, ranking.table())


def changes(
    store: Store,
    run: RunId = None,
    against: Annotated[
        str | None, Option(metavar="ID", help="The other run's id or name; by default the run before.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what differs between a run and an earlier one, and how the figures moved."""
    from riskgraph.conclude.changes.run_changes import changes_since
    from riskgraph.conclude.runs.other_runs import open_other
    from riskgraph.conclude.runs.run import contents_of
    from riskgraph.conclude.runs.run import open as open_run

    opened = contents_of(open_run(store_of(store), run=run))
    found = changes_since(opened, None if against is None else open_other(opened, "--against", against))
    if as_json:
        say_json(found._as_object())
    else:
        say(repr(found))


def report(
    stores: Annotated[
        list[str], Argument(help="A store, or one for each of many data sets.", show_default=False)
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The page to write.")] = Path(
        "report.html"
    ),
    run: RunOrName = None,
    loss: Loss = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
) -> None:
    """Write a stored run as one HTML file."""
    from riskgraph.conclude.runs.batches import missing_data_sets, open_batches
    from riskgraph.conclude.runs.many_data_sets import compare_runs
    from riskgraph.conclude.runs.ranking import missing_words
    from riskgraph.use.report.page import write_report

    runs = open_batches([store_of(each) for each in stores], run)
    if run is None and (missing := missing_data_sets(runs)):
        tell(missing_words(missing))
    if len(runs) == 1:
        say(str(write_report(runs[0], output, loss=loss, title=title)))
    else:
        say(str(write_report(compare_runs(runs, loss=loss), output, title=title)))
