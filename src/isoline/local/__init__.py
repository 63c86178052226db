"""Running from files: findings with file and line, local Envoys, and stand-in backends and Secrets."""
