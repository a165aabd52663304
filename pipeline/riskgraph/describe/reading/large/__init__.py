"""Parquet tables that are too large to load: typed a column at a time, and read by partition."""
