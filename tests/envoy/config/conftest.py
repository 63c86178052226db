import pytest

from tests.support.configured import configured


@pytest.fixture(scope="module")
def usual():
    """An Envoy under an empty configuration file."""
    with configured("") as live:
        yield live
