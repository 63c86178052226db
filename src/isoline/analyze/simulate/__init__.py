"""What Envoy would do with one request."""
