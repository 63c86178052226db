"""References to Services, Secrets and ExtensionServices, for every front end."""
