"""Findings and progress, for terminals and CI."""
