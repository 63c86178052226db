from tests.support.contour_site import site
from tests.support.module_envoy import live

__all__ = ["live", "site"]
