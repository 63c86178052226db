"""Which requests something applies to."""
