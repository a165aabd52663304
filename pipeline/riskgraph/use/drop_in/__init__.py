"""scikit-learn's search classes, with the fits made by riskgraph.

A search is turned into a plan (`planning`), and riskgraph makes its fits (`finished_fits`). scikit-learn's
own `fit` then scores them through `stand_ins`. `searching` takes these steps in turn.
"""
