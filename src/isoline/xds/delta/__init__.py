"""Delta ADS, for Envoy."""
