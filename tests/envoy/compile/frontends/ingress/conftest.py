import pytest

from tests.support.live import Live


@pytest.fixture(scope="module")
def live():
    """Ingresses get the built-in listeners, or the Gateway `isoline`."""
    with Live() as instance:
        yield instance
