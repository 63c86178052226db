"""RoutePolicies that attach to their targets by `targetRefs`."""
