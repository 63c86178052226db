"""The xDS servers: delta ADS for Envoy, and state-of-the-world ADS for gRPC clients."""
