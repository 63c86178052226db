from tests.contour.conftest import site

__all__ = ["site"]
