"""Studies whose driver runs on the cluster: handing one over, driving it there, and following it."""
