"""GRPCRoutes whose parent is a Service, for clients that route their own calls."""
