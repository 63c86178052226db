"""The HTTPProxies that a root includes."""
