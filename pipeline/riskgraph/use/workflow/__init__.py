"""A study in a YAML file."""
