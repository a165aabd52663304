"""Carries out a plan, writes the run, and reads it back."""
