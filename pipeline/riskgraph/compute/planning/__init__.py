"""From a study to its keyed, merged fits."""
