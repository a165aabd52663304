"""The alarm for a column that is plainly broken."""
