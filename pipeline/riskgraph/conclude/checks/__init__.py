"""Notices: coded warnings about the method."""
