import pytest

from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.live import Live
from tests.support.rate_limits import RateLimitServer


@pytest.fixture(scope="module")
def live():
    with Live(contour=ON_THE_GATEWAY) as instance:
        yield instance


@pytest.fixture(scope="module")
def limits():
    """A rate-limit server that lets everything pass."""
    with RateLimitServer(limit=2**31) as server:
        yield server
