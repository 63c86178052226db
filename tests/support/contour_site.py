import threading

import pytest

from tests.support.client import TIMEOUT
from tests.support.live import Live
from tests.support.pki import Certificate

CERTIFICATE = Certificate("example.com")


class Site(Live):
    def serve(self, *documents):
        """With the Secret `tls`, and echoes behind the Services `a`, `b`, `c` and `team/b`."""
        return self.become(CERTIFICATE.secret(), self.backends("a", "b", "c", "team/b"), *documents)

    def fates(self, *paths, **options):
        return [self.get(path=path, **options).fate for path in paths]


@pytest.fixture
def silent():
    """A server's behaviour that hangs up, but only once the test is over."""
    over = threading.Event()
    yield lambda _: (over.wait(TIMEOUT), None)[1]
    over.set()


@pytest.fixture(scope="module")
def site():
    with Site() as instance:
        yield instance
