"""Runs fits on Dask. Nothing else imports Dask."""
