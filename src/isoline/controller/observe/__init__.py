"""Logs, metrics, probes and the live view."""
