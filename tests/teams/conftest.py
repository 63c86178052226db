from tests.traffic.conftest import live

__all__ = ["live"]
