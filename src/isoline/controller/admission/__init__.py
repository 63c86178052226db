"""The admission webhook: refuses or warns about an object before it is stored."""
