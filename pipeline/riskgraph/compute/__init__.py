"""Plans the fits of a study, searches, and makes the fits here or on a cluster."""
