"""The front end for Gateway API."""
