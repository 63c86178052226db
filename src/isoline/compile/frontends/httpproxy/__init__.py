"""The HTTPProxy front end."""
