"""The rows of a study: features, target, groups, time and weights."""
