"""The Ingress front end."""
