from tests.support.contour_site import silent, site

__all__ = ["silent", "site"]
