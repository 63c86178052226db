import pytest

from isoline.render.settings import Layout
from tests.support.live import Live


@pytest.fixture(scope="module", params=list(Layout), ids=str)
def live(request):
    """Ingresses get the built-in listeners, or the Gateway `isoline`."""
    with Live(request.param) as instance:
        yield instance
