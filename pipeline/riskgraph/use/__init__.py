"""`evaluate`, and all that is built on it."""
