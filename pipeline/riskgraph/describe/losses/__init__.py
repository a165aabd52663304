"""Losses and scores, all as lower-is-better risks."""
