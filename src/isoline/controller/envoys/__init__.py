"""Deploying Envoys, and authenticating them."""
