"""`isoline diff`: the requests that two models treat differently."""
