"""The bytes of runs, in a folder or a bucket. Nothing else imports Zarr."""
