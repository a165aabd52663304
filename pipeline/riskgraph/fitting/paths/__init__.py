"""The built-in shared paths."""
