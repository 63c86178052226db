"""Reading certificates as Envoy does."""
