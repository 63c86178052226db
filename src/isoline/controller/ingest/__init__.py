"""Objects on their way from the cluster to the compiler."""
