"""Studies of why a model is wrong, and what would help."""
