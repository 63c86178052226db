"""Merges the claims of all front ends into the model."""
