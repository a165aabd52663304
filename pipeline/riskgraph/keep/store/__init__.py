"""Runs and the fit cache on disk. Nothing else imports Zarr."""
