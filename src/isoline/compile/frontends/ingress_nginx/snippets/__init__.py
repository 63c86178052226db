"""Snippets of nginx configuration. They are translated if all of one is understood, and never run."""
