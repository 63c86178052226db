"""Grants and policies that nothing uses."""
