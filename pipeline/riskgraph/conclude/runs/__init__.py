"""`Run`, and its words."""
