"""The paths that share work between training sets, in the order in which they are tried."""

from riskgraph.compute.fitting.paths.across_splits.base import CrossSplitPath
from riskgraph.compute.fitting.paths.across_splits.cross_products import CrossProductsPath, LeaveOneOutPath
from riskgraph.compute.fitting.paths.across_splits.wide_query import WideQueryPath

CROSS_SPLIT_PATHS: tuple[type[CrossSplitPath], ...] = (LeaveOneOutPath, CrossProductsPath, WideQueryPath)
