"""A certificate for each host."""

import pytest

from tests.support.documents import gateway, https, route, rule
from tests.support.live import Live
from tests.support.pki import Certificate

NAMES = {"a": "a.example.com", "b": "b.example.com", "wild": "*.example.com", "any": None}
CERTIFICATES = {name: Certificate(hostname or "default") for name, hostname in NAMES.items()}


@pytest.fixture
def live():
    with Live() as instance:
        yield instance


def listen(live, *names, more=(), **spec):
    listeners = [https(name, name, **{"hostname": NAMES[name]} if NAMES[name] else {}) for name in names]
    secrets = [certificate.secret(name) for name, certificate in CERTIFICATES.items()]
    live.become(gateway(*listeners, *more, **spec), secrets, live.backends("app"), route("app", rule("app")))


def statistic(live, name):
    return int(live.admin(f"/stats?filter=^{name}$").split()[-1])


def test_one_more_host_starts_no_lua_vm(live):
    listen(live, "a")
    before = statistic(live, "lua.lua_vm_count")
    listen(live, "a", "b", "wild")
    assert statistic(live, "lua.lua_vm_count") == before > 0
