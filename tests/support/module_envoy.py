import pytest

from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.live import Live


@pytest.fixture(scope="module")
def live():
    """One Envoy for a module. A test starts with `live.become(...)`."""
    with Live(contour=ON_THE_GATEWAY) as instance:
        yield instance
