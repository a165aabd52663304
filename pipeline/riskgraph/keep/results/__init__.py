"""The one owner of a run's schema: its metadata and arrays, read and written."""
