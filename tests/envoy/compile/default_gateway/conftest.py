from tests.support.module_envoy import live

__all__ = ["live"]
