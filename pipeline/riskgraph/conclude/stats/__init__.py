"""Intervals, tests and selection rules as functions of arrays. No I/O."""
