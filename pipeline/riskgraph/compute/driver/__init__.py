"""Asks for fits, takes them from the cache or an executor, and keeps the results."""
