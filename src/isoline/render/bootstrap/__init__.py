"""Envoy's bootstrap."""
