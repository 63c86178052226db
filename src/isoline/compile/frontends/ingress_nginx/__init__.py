"""Ingresses as ingress-nginx read them."""
