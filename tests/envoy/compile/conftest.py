from tests.support.contour_site import site

__all__ = ["site"]
