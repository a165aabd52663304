"""The fit cache. It can be deleted at any time."""
