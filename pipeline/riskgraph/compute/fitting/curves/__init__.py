"""Validation curves: the risk at every iteration, from one pass of training that can pause and go on."""
