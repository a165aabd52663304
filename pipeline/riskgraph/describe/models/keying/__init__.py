"""What identifies a model's code and parameters, for the cache's keys."""
