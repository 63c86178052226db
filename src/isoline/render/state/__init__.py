"""State that must outlive a route table."""
