"""The warnings that `isoline check` adds to those of the compiler."""
