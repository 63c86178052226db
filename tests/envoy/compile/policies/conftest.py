import pytest

from tests.support.live import Live


@pytest.fixture(scope="package")
def live():
    """One Envoy for these tests. Each starts with `live.become(...)`."""
    with Live() as instance:
        yield instance
