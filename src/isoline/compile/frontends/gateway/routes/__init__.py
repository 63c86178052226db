"""Routes of every kind."""
