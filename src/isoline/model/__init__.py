"""What Envoy should do, and what is wrong with the input, independent of the input APIs and of xDS."""
