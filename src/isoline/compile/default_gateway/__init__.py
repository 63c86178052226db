"""Where HTTPProxy and Ingress attach."""
