"""How records declare a valid manifest, and how plain data is read into them."""
