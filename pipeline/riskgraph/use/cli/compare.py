"""`riskgraph compare`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

from riskgraph.errors import InputError, listed, refuse
from riskgraph.use.cli.options import By, Json
from riskgraph.use.cli.output import say, say_json, tell
from riskgraph.use.cli.stores import check_not_data, store_of

if TYPE_CHECKING:
    import pandas as pd

    from riskgraph.conclude.runs.run import Run

Loss = Annotated[str | None, Option(metavar="NAME", help="By default the loss that the run selected by.")]
RunOrName = Annotated[
    str | None,
    Option("--run", metavar="ID", help="A run's id or name, or its data set's; by default the latest."),
]


class _Answer(NamedTuple):
    pairs: "pd.DataFrame"
    text: str
    facts: dict[str, Any]


def command(
    stores: Annotated[list[str], Argument(help="The stores' folders or URLs.", show_default=False)],
    run: RunOrName = None,
    with_run: Annotated[str | None, Option(metavar="ID", help="The id or name of a second run.")] = None,
    against: Annotated[str | None, Option(metavar="MODEL", help="Test only the pairs with this one.")] = None,
    margin: Annotated[float | None, Option(metavar="X", help="A difference too small to matter.")] = None,
    method: Annotated[str | None, Option(metavar="NAME", help="The test; the scheme has a default.")] = None,
    loss: Loss = None,
    by: By = None,
    level: Annotated[float, Option(metavar="P", help="Of the intervals and tests.")] = 0.95,
    export: Annotated[Path | None, Option(metavar="FILE", help="Write the pairs: .csv, .md or .tex.")] = None,
    as_json: Json = False,
) -> None:
    """Test whether the differences between models are real.

    With one store, it compares the run's models. With two, or --with-run, it compares two runs on the same
    rows and splits. With more, or a store of many data sets, it ranks the models over the data sets.
    """
    from riskgraph.conclude.runs.batches import missing_data_sets, open_batches
    from riskgraph.conclude.runs.ranking import missing_words
    from riskgraph.keep.results.records import as_records
    from riskgraph.use.report.export import export_table

    options = {"loss": loss, "margin": margin, "method": method, "level": level}
    if len(stores) > 2 and with_run is not None:
        raise refuse("--with-run", "left out with three or more stores", with_run, "Give one or two.")
    stores = [store_of(each) for each in stores]
    is_two = len(stores) == 2 or with_run is not None
    runs = [_one(stores[0], run), _one(stores[-1], with_run)] if is_two else open_batches(stores, run)
    if len(runs) > 1 and against is not None:
        raise refuse(
            "--against", "left out when there are several runs", against, "It names one run's model."
        )
    if by is not None:
        if len(runs) > 1 and not is_two:
            raise refuse("--by", "left out for many data sets", by, "Name one with --run.")
        options["by"] = by
    if is_two:
        answer = _paired(runs[0], runs[1], options)
    else:
        answer = _paired(runs[0], against, options) if len(runs) == 1 else _ranked(runs, options)
    if len(runs) == 1 and run is None and (missing := missing_data_sets(runs)):
        text = f"{answer.text}\n{missing_words(missing)}"
        answer = _Answer(answer.pairs, text, answer.facts | {"missing": missing})
    if export is not None:
        check_not_data("--export", export, runs)
        tell(f"Wrote {export_table(answer.pairs, export)}")
    if as_json:
        say_json({**answer.facts, "level": level, "pairs": as_records(answer.pairs)})
    else:
        say(answer.text)


def _one(store: str, run: str | None) -> "Run":
    from riskgraph.conclude.runs.batches import open_batch
    from riskgraph.conclude.runs.many_data_sets import data_set_name

    runs = open_batch(store, run)
    if len(runs) > 1:
        raise InputError(
            "Two runs are compared on one data set, and a store given has several: "
            f"{listed(map(data_set_name, runs))}. Name one with --run and --with-run."
        )
    return runs[0]


def _paired(run: "Run", against: "str | Run | None", options: dict[str, Any]) -> _Answer:
    from riskgraph.conclude.runs.run import Run, contents_of
    from riskgraph.conclude.runs.summary import text_table, wrapped
    from riskgraph.keep.results.summaries import described
    from riskgraph.use.report.tables import pair_caption, pair_rows, pair_verdict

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
    facts, shown = contents_of(run).estimate.score(options["loss"]).facts, pairs
    heading = f"Run {described(contents_of(run).metadata)}"
    if isinstance(against, Run):
        role = "as 'other', " * (against.name in (None, run.name))
        heading += f", and {role}run {described(contents_of(against).metadata)}"
        names = {name: name.replace(f"(run {against.id})", "(other)") for name in [*pairs["a"], *pairs["b"]]}
        shown = pairs.assign(b=pairs["b"].map(names), better=pairs["better"].map(names.get))
    rows, verdict = pair_rows(shown, facts, options["level"]), pair_verdict(shown, options["level"])
    notices = [wrapped(f"Notice ({code}): {text}", "  ") for code, text in run.notices.to_numpy()]
    first = 2 + ("segment" in pairs)
    lines = [
        *(wrapped(heading, "  "), ""),
        *text_table(rows, (first, *range(first + 2, len(rows[0]) - 1))),
        *(wrapped(pair_caption(contents_of(run), pairs, facts, options["margin"])), ""),
        *([*notices, ""] if notices else []),
        wrapped(verdict),
    ]
    about = {"loss": facts.name, **contents_of(run).metadata.as_json("notices"), "verdict": verdict}
    return _Answer(pairs, "\n".join(lines), ids | about)


def _ranked(runs: "list[Run]", options: dict[str, Any]) -> _Answer:
    from riskgraph.conclude.runs.many_data_sets import compare_runs
    from riskgraph.conclude.runs.ranking import ranking_verdict
    from riskgraph.keep.results.records import as_records

    ranking = compare_runs(runs, **options)
    facts = {
        "runs": dict(zip(ranking.risks.index, (run.id for run in runs), strict=True)),
        "loss": ranking._facts.name,
        "ranks": as_records(ranking.ranks.to_frame()),
        "tests": as_records(ranking.tests),
        "critical_difference": ranking.critical_difference,
        "left_out": ranking.left_out,
        "missing": ranking.missing,
        "notices": as_records(ranking.notices),
        "verdict": ranking_verdict(ranking),
    }
    return _Answer(ranking.pairs, repr(ranking), facts)
