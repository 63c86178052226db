"""One package for each API. None imports another."""
