"""Envoy's HTTP filters, one module each.

Every listener has all of them, configured to do nothing, so that no rule ever changes a listener. A route
turns a filter on by giving it a per-route configuration.
"""
