"""What a ranking takes from each data set's run besides its figures: the protocol, and the notices."""

from collections.abc import Iterator
from typing import NamedTuple

from riskgraph.conclude.checks.few_units import concentration_notices
from riskgraph.conclude.runs.scheme_words import inner_words, scheme_words
from riskgraph.conclude.runs.trials import all_trials
from riskgraph.conclude.runs.verdict import in_words, spelled_out
from riskgraph.errors import Notice
from riskgraph.keep.results.contents import RunContents
from riskgraph.keep.results.scheme_results import Scored


class RunMethods(NamedTuple):
    """For the methods paragraph. `scheme` and `tuning` are words, and `tests` are methods' names."""

    rows: int
    scheme: str
    tuning: str
    tests: list[str]
    seed: int
    versions: dict[str, str]


def run_methods(run: RunContents, tests: list[str]) -> RunMethods:
    metadata, scheme, tuning = run.metadata, scheme_words(run.estimate), ""
    if "group" in run.data and "time" not in run.data:
        scheme += ", with groups kept whole"
    if "weight" in run.data:
        scheme += ", with weighted rows"
    searches = all_trials(run) if "selection" in run.stored else []
    if tuned := [each for each in searches if len(each.settings) > 1 or any(s.stop for s in each.settings)]:
        names = in_words([each.model for each in tuned], len(tuned))
        losses = in_words(list(dict.fromkeys(spelled_out(each.loss.name) for each in tuned)))
        tuning = f"the settings of {names} were chosen {inner_words(run)}, by {losses}"
    return RunMethods(metadata.rows, scheme, tuning, tests, metadata.seed, metadata.versions)


def relevant_notices(run: RunContents, scored: Scored) -> Iterator[Notice]:
    """Leaves out those about a loss that neither ranks the models nor chose their settings."""
    results = run.estimate
    used = [scored, *[results.score()] * ("selection" in run.stored)]
    unused = {each.name for each in run.metadata.losses} - {each.facts.name for each in used}
    for notice in run.metadata.notices:
        code, message = notice
        # A notice is stored as text, so its loss can be told only from that.
        named = {each.name for each in run.metadata.losses if f"loss {each.name!r}" in message}
        if code == "clipped_log_loss":
            is_relevant = any(each.facts.name == "log" for each in used)
        elif code not in ("undefined_loss", "concentrated_loss") or not named or named - unused:
            is_relevant = True
        else:
            # Rows that carry several losses are named under the first alone.
            columns = (place for place, name in enumerate(results.names) if f"of {name!r} falls" in message)
            is_relevant = any(any(concentration_notices(results, used, each)) for each in columns)
        if is_relevant:
            yield notice
