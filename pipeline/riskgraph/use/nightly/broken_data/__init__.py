"""The alarms for data that is stale, lost, revised or plainly broken."""
