"""Settles all front ends' claims into the model."""
