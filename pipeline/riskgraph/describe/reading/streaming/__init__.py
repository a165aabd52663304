"""Reads large files of new rows a partition at a time, as if they were read whole."""
