"""Where fits run: in this process, or on a cluster. Nothing else imports Dask."""
