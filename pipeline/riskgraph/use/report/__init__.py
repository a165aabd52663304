"""Plots, tables and the page that present a run."""
