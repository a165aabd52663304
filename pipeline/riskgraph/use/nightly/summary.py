"""What a night finds, and how that is put in a few lines."""

from typing import Any, NamedTuple

from riskgraph.conclude.runs.summary import wrapped
from riskgraph.conclude.runs.verdict import spelled_out
from riskgraph.describe.losses.base import Facts
from riskgraph.errors import counted

_VERDICTS = {
    "unchanged": "unchanged since",
    "not_worse": "changed, and not shown to be worse than",
    "upgraded": "changed only by riskgraph's upgrade since",
    "worse": "worse than",
    "unchecked": "changed, and not compared with",
}


class Finding(NamedTuple):
    """One thing that a night has to say. Its `level` is "alarm", "advice" or "note"."""

    level: str
    code: str
    message: str


def figure(risk: float, facts: Facts | None = None) -> str:
    """A number for a message. With `facts`, a risk is given as the score that was asked for."""
    value = risk if facts is None else facts.shown(risk)
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"


def headline(summary: dict[str, Any]) -> str:
    new = sum(alarm["new"] for alarm in summary["alarms"])
    if summary["alarms"]:
        counts = {"new": new, "standing": len(summary["alarms"]) - new}
        return "ALARM: " + ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
    if summary["deployed"].get("is_building"):
        failed = ", and the study failed" * (not summary["run"])
        return f"WATCH: the latest losses are past the limit, and evidence is building{failed}"
    return "No alarms" if summary["run"] else "No alarms, but the study failed"


def shown(risk: float | None, deployed: dict[str, Any]) -> str:
    return "" if risk is None else figure(1 - risk if deployed["is_score"] else risk)


def answers(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """A label and a sentence for each alarm, each question and each note."""
    lines = [
        (
            "NEW" if each["new"] else "STANDING",
            each["message"] + f" Since {each['since'][:10]}." * (not each["new"]),
        )
        for each in summary["alarms"]
    ]
    lines.append(("Deployed", _deployed(summary["deployed"])))
    data = summary["data"]
    waiting = f", and {data['waiting']:,} waiting for a label" if data["waiting"] else ""
    is_first = any(each["code"] == "pinned" for each in summary["notes"])
    new = "" if is_first else f", {data['new']:,} of them new"
    followed = f", {data['followed']:,} followed further" if data.get("followed") else ""
    lines.append(("Data", f"{counted(data['rows'], 'row')}{new}{followed}{waiting}."))
    if summary["run"]:
        counts, study = summary["counts"], summary["study"]
        verdict = "which becomes" if is_first else _VERDICTS[study["verdict"]]
        text = (
            f"Run {summary['run']}, {verdict} the baseline. Best: "
            f"{summary['best']['label']}. {counted(counts['computed'], 'fit')} made, "
            f"{counts['reused']:,} reused."
        )
        lines.append(("Study", text))
    lines += [("Advice", each["message"]) for each in summary["advice"]]
    lines += [("Cleared", code) for code in summary["cleared"]]
    lines += [("Note", each["message"]) for each in summary["notes"]]
    if codes := [notice["code"] for notice in summary["notices"] if notice["code"] != "missing_target"]:
        lines.append(
            ("Note", f"The run has notices ({', '.join(dict.fromkeys(codes))}); see `riskgraph show`.")
        )
    return lines


def _deployed(deployed: dict[str, Any]) -> str:
    promoted, limit, risk, new_risk = (
        shown(deployed[name], deployed) for name in ("promoted_risk", "limit", "risk", "new_risk")
    )
    measure = spelled_out(deployed["loss"])
    horizon = f" up to {deployed['horizons'][-1]:,g}" if "horizons" in deployed else ""
    text = (
        f"{deployed['model']}, promoted on {deployed['promoted'][:10]} with {measure} "
        f"{promoted}{horizon} (limit {limit})."
    )
    if deployed.get("by_risk_groups"):
        text += " Each fifth of its risk scores stands for a survival curve."
    if deployed["new_rows"]:
        text += f" Tonight {new_risk} on {counted(deployed['new_rows'], 'row')}."
    if deployed["rows"] > deployed["new_rows"]:
        text += f" Since promotion {risk} on {counted(deployed['rows'], 'row')}."
    if unsettled := deployed.get("unsettled_rows"):
        text += f" Too recent for a figure, but counted towards the alarm: {counted(unsettled, 'row')}."
    return text


def as_text(summary: dict[str, Any]) -> str:
    lines = [f"{headline(summary)} ({summary['time'][:16].replace('T', ' ')} UTC)"]
    for label, text in answers(summary):
        lines.append(wrapped(f"{label:<10}{text}", " " * 10))
    return "\n".join(lines)
