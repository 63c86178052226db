"""`isoline.dev/Ready`, from the acknowledgements of every proxy."""
