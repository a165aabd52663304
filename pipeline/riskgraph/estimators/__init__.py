"""Every estimator that a stored model can hold.

Once fitted, they need nothing else of riskgraph but its errors. `Grid` and its kin are in `describe/models`.
"""
