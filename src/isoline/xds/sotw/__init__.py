"""State-of-the-world ADS, for gRPC clients."""
