"""scikit-learn's search classes, with the fits made by riskgraph."""
