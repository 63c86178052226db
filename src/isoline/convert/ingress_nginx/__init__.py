"""The move from ingress-nginx: what its controller was told, and its Ingresses as Gateway API."""
