from tests.support.contour_site import site
from tests.support.each_layout import live

__all__ = ["live", "site"]
