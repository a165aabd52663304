"""Inference from the independent units of a study: its rows, or its groups."""
