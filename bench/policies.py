"""`make bench-policies`: what policies cost other routes, and what a baseline costs. Linux only."""

import contextlib
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click

from bench import site
from bench.cluster import machine, throughput
from bench.timing import children, until_open, until_served
from isoline.local.envoy import find_envoy
from isoline.model.policies.base import policy_kinds
from testcluster import programs
from tests.support import client, documents, library
from tests.support import policies as p
from tests.support.credentials import htpasswd, secret, sha1
from tests.support.httpproxy import Issuer, extension, provider
from tests.support.servers import free_ports
from tests.support.world import World

LOOPBACK = "127.0.0.1"
ROUNDS, NEW_ROUTES, EDITS = 20, 60, 3
PAUSE = 0.05
HOSTS = {"exact host": site.hostname(0), "wildcard": "any.example.com"}
_PAGES = documents.document("v1", "ConfigMap", "pages", data={"sorry": "Sorry."})
_PAGE_POLICY = {"pages": [{"statuses": [404, 503], "configMap": {"name": "pages", "key": "sorry"}}]}
_DENIED = p.addresses("192.0.2.0/24")


class Run(NamedTuple):
    folder: Path
    port: int
    pid: int
    envoy: int

    def write(self, name, manifests):
        """Returns when it began."""
        text, start = site.as_yaml(documents.flatten(manifests)), time.perf_counter()
        (self.folder / f"{name}.yaml").write_text(text)
        return start

    def connect(self):
        return client.connect(LOOPBACK, self.port)

    def rest(self):
        machine.rest([self.pid, self.envoy], window=0.2, longest=60)


@contextlib.contextmanager
def isoline_run(hosts, backend, **files):
    with tempfile.TemporaryDirectory() as scratch:
        folder, port = Path(scratch) / "site", free_ports(80)[80]
        folder.mkdir()
        site.write_site(folder, hosts, False, backend)
        for name, manifests in files.items():
            (folder / f"{name}.yaml").write_text(site.as_yaml(documents.flatten(manifests)))
        command = [sys.executable, "-m", "isoline", "run", folder, "--port-offset", str(port - 80)]
        with machine.running([*command, "--bind", LOOPBACK], Path(scratch) / "log") as process:
            until_open(LOOPBACK, port)
            with client.connect(LOOPBACK, port) as connection:
                until_served(connection, site.hostname(hosts - 1))
            (envoy,) = children(process.pid)
            run = Run(folder, port, process.pid, envoy)
            run.rest()
            yield run


def every_policy(port):
    """A Gateway with a host that has every kind of policy. Their servers are never called."""
    login = {"issuer": f"http://{LOOPBACK}:{port}", "clientID": "app", "secretName": "client"}
    specs = [
        {"ipDenyPolicy": _DENIED, "compressionPolicy": {}, "errorPagePolicy": _PAGE_POLICY},
        {"corsPolicy": {"allowOrigin": ["*"], "allowMethods": ["GET"]}, "csrfPolicy": {}},
        {"apiKeyPolicy": {"secretName": "api"}, "requestBodyPolicy": {"maxBytes": 1024}},
        {"basicAuthPolicy": {"secretName": "users"}},
        {"oidcPolicy": login},
        {"jwtProviders": [provider(default=True)], "accessPolicy": {"allow": [{"methods": ["GET"]}]}},
        {"authorization": {"extensionRef": {"name": "server"}}},
        {"rateLimitPolicy": {"local": {"requests": 1, "unit": "hour"}}},
        {"rateLimitPolicy": {"global": {"descriptors": [{"entries": [{"remoteAddress": {}}]}]}}},
        {"externalProcessingPolicy": {"extensionRef": {"name": "server"}}},
        {"cookieRewritePolicies": [{"name": "session", "secure": True}]},
        {"faultInjectionPolicy": {"delay": {"duration": "1s", "percentage": 10}}},
        {"grpcPolicy": {"web": True} | library.transcoding()},
        {"clientCertificatePolicy": {}, "forwardAuthPolicy": {"url": f"http://{LOOPBACK}:{port}/"}},
        {"compatibilityPolicy": {"dropInvalidHeaders": True}, "telemetryPolicy": {"disableTracing": True}},
        {"responseRewritePolicy": {"cookiePath": {"match": "/", "replacement": "/app"}}},
    ]
    rules = [p.ruled("host-0", f"/{number}", f"policy-{number}") for number in range(len(specs))]
    parameters = {"rateLimitServicePolicy": {"extensionService": "server"}}
    named = {"group": "isoline.dev", "kind": "GatewayParameters", "name": "edge"}
    manifests = [
        documents.gateway(infrastructure={"parametersRef": named}),
        documents.document("isoline.dev/v1alpha1", "GatewayParameters", "edge", spec=parameters),
        [extension("server", port), _PAGES, library.config_map(), Issuer().secret()],
        [secret("api", ann="key"), htpasswd(ann=sha1("pear"))],
        secret("client", **{"client-secret": "a-long-enough-secret"}),
        [p.policy(f"policy-{number}", **spec) for number, spec in enumerate(specs)],
        documents.route("policies", *rules, hostnames=["policies.example.com"]),
    ]
    hosts = World(manifests, site.host_documents(0, (LOOPBACK, port))).model.hosts.items()
    used = {type(each) for _, host in hosts for rule in host.rules for each in rule.policies}
    if unused := set(policy_kinds().values()) - used:
        raise RuntimeError(f"no rule has {sorted(each.label for each in unused)}")
    return manifests


def request_costs(backend, backend_pid, hosts):
    """Routes with no policy, on a Gateway that has none and on one whose other host has them all."""
    wildcard = [documents.route("wildcard", documents.rule("host-0"), hostnames=["*.example.com"])]
    with (
        isoline_run(hosts, backend, wildcard=wildcard) as alone,
        isoline_run(hosts, backend, wildcard=wildcard, gateway=every_policy(backend[1])) as beside,
        throughput.on_one_core(alone.envoy, beside.envoy, backend_pid) as core,
    ):
        if (status := client.request(LOOPBACK, beside.port, "policies.example.com", "/3").status) != 401:
            raise RuntimeError(f"a rule with a password answered {status}")
        runs = {"alone": alone, "beside every policy": beside}
        cases = [
            ((name, how), (run.envoy, run.port, host))
            for name, host in HOSTS.items()
            for how, run in runs.items()
        ]
        orders = (cases if number % 2 else cases[::-1] for number in range(ROUNDS + 1))
        _, *rounds = (throughput.one_round(dict(each), core) for each in orders)  # The first warms up.
    for name in HOSTS:
        for how in runs:
            yield f"{name}, {how} (requests/s)", statistics.median(each[name, how].rate for each in rounds)
            yield f"{name}, {how}, Envoy CPU (µs)", statistics.median(each[name, how].cpu for each in rounds)
        shares = [each[name, "beside every policy"].rate / each[name, "alone"].rate for each in rounds]
        low, high = throughput.median_interval(shares)
        yield f"{name}, beside / alone (95%: {low:.2f} to {high:.2f})", statistics.median(shares)


def baseline(version):
    limit = {"requests": 1_000_000, "unit": "minute", "per": {"clientAddress": {}}}
    policy = p.attached(
        ipDenyPolicy=_DENIED,
        responseHeadersPolicy=p.setting(x_baseline=str(version)),
        rateLimitPolicy={"local": limit},
        compressionPolicy={},
        errorPagePolicy=_PAGE_POLICY,
    )
    return [policy]


def version_at(connection, number):
    answer = client.exchange(connection, site.hostname(number))
    if answer.status != 200:
        raise RuntimeError(f"{site.hostname(number)} answered {answer.status}")
    return int(answer.headers["x-baseline"])


def new_route(run, number, backend):
    time.sleep(PAUSE)
    with run.connect() as connection:
        start = run.write(f"host-{number}", site.host_documents(number, backend))
        seconds = until_served(connection, site.hostname(number)) - start
        version_at(connection, number)
    return seconds * 1000


def edit(run, hosts, version):
    """Until 100 hosts from across the site have it, and the CPU of isoline and Envoy until they rest."""
    before = [machine.cpu_seconds(each) for each in (run.pid, run.envoy)]
    with run.connect() as connection:
        start = run.write("baseline", baseline(version))
        for number in range(0, hosts, max(hosts // 100, 1)):
            machine.wait_for(lambda n=number: version_at(connection, n) == version, "the edit", pause=0.01)
        seconds = time.perf_counter() - start
    run.rest()
    return seconds, *(
        machine.cpu_seconds(each) - then for each, then in zip((run.pid, run.envoy), before, strict=True)
    )


def baseline_costs(backend, sizes):
    """The sizes take turns, so that both meet the machine at the same speed."""
    with contextlib.ExitStack() as stack:
        runs = {
            hosts: stack.enter_context(isoline_run(hosts, backend, baseline=baseline(0), pages=[_PAGES]))
            for hosts in sizes
        }
        turns = [
            [new_route(run, hosts + each, backend) for hosts, run in runs.items()]
            for each in range(NEW_ROUTES)
        ]
        small, large = map(statistics.median, zip(*turns, strict=True))
        yield f"new route under a baseline, {sizes[0]} routes (ms)", small
        yield f"new route under a baseline, {sizes[1]} routes (ms)", large
        yield f"new route, {sizes[1]} / {sizes[0]}", large / small
        for hosts, run in runs.items():
            edits = [edit(run, hosts, version + 1) for version in range(EDITS)]
            names = "until served", "isoline CPU", "Envoy CPU"
            for name, samples in zip(names, zip(*edits, strict=True), strict=True):
                yield f"baseline edit, {hosts} routes, {name} (s)", statistics.median(samples)


@click.command()
@click.option("--sizes", nargs=2, type=int, default=(100, 5000), show_default=True, help="Numbers of routes.")
def main(sizes):
    machine.use(envoy=find_envoy(), wrk=programs.wrk())
    backend = LOOPBACK, free_ports(80)[80]
    config = {
        "static_resources": {
            "listeners": [machine.static_listener(*backend, {"direct_response": {"status": 200}})]
        }
    }
    with tempfile.NamedTemporaryFile() as log, machine.envoy(config, Path(log.name), workers=1) as server:
        until_open(*backend)
        for rows in request_costs(backend, server.pid, sizes[0]), baseline_costs(backend, sizes):
            for name, value in rows:
                print(f"{name:60} {value:10.2f}", flush=True)


if __name__ == "__main__":
    main()
