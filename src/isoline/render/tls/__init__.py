"""Transport sockets and secrets."""
