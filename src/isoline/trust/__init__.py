"""How the xDS server and the Envoys authenticate each other."""
