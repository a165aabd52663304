"""Numbers in the nightly messages."""

from riskgraph.describe.losses.base import Facts


def figure(risk: float, facts: Facts | None = None) -> str:
    """With `facts`, as the score that was asked for."""
    value = risk if facts is None else facts.shown(risk)
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"
