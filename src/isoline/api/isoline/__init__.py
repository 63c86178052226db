"""Our CRDs: GatewayParameters and RoutePolicy."""
