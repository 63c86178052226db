import pytest

from tests.support.live import Live


@pytest.fixture(scope="module")
def live():
    with Live() as instance:
        yield instance
