"""Fitting in a child process, which can be timed out or crash alone."""
