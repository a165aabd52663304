"""Pickles that carry the source of whatever they need from riskgraph, and so load without it."""
