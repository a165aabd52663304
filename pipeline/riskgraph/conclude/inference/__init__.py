"""Estimates, comparisons and selection from stored results."""
