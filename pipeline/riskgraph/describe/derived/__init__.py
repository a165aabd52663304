"""Models that need no fits of their own: blends, thresholds of searches, and predictions made elsewhere."""
