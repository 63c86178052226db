"""Routes whose parent is a route."""
