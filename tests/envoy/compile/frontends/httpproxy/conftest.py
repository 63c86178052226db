from tests.support.contour_site import either, silent, site

__all__ = ["either", "silent", "site"]
