"""`evaluate` and `plan`: the steps of a study, in order."""
