"""`isoline explain`: where a request goes, and why."""
