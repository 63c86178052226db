"""backendRefs, and the policies that attach to backends."""
