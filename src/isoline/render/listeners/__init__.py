"""Listeners and their network filters."""
