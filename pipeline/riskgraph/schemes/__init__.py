"""Rules that give splits."""
