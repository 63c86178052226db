import pytest

from isoline.render.settings import Layout
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.live import Live


@pytest.fixture(scope="module", params=list(Layout), ids=str)
def live(request):
    """One Envoy for a module, in each layout. A test starts with `live.become(...)`."""
    with Live(request.param, contour=ON_THE_GATEWAY) as instance:
        yield instance
