"""What outlives a study: the schema of a run, its bytes, and the fit cache."""
