"""Plots of a stored run. Each draws on `ax`, or on a new figure, and returns the axes."""

from riskgraph.use.report.plots.by_target import targets
from riskgraph.use.report.plots.classes import confusion
from riskgraph.use.report.plots.in_time import forecast, over_time
from riskgraph.use.report.plots.intervals import differences, risks, segments
from riskgraph.use.report.plots.landscape import parameters
from riskgraph.use.report.plots.plan_graph import graph
from riskgraph.use.report.plots.probabilities import calibration, cost
from riskgraph.use.report.plots.ranked_rows import lift, precision_recall, roc
from riskgraph.use.report.plots.ranks import critical_difference
from riskgraph.use.report.plots.rows import residuals, splits
from riskgraph.use.report.plots.searches import each_parameter, parameter_ranking, progress, validation_curves
from riskgraph.use.report.plots.survival_curves import survival

__all__ = [
    "calibration",
    "confusion",
    "cost",
    "critical_difference",
    "differences",
    "each_parameter",
    "forecast",
    "graph",
    "lift",
    "over_time",
    "parameter_ranking",
    "parameters",
    "precision_recall",
    "progress",
    "residuals",
    "risks",
    "roc",
    "segments",
    "splits",
    "survival",
    "targets",
    "validation_curves",
]
