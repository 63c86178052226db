"""Running Envoys, and letting them in."""
