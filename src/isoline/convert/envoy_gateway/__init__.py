"""Envoy Gateway's policies as RoutePolicies and GatewayParameters."""
