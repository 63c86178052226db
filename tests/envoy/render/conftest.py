from tests.support.each_layout import live

__all__ = ["live"]
