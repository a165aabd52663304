"""What a run shows: statistics, notices, `Run` and its words."""
