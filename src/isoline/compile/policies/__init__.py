"""From the policy fields of RoutePolicy and HTTPProxy to the model's records, and back for `convert`."""
