"""From files to `Data`."""
