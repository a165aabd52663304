"""The executor for a Dask cluster, and what it runs on the workers."""
