"""Every estimator that a stored model can hold. It needs nothing else of riskgraph."""
