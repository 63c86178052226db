"""`python -m bench.analysis`: the CPU time of `explain` and `diff` at 5,000 routes, after compiling."""

import gc
import time

from bench import site
from isoline.analyze.diff.diff import diff
from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support import documents as d
from tests.support.world import World

ROUTES = 5000


def model(route):
    backends = [d.backend(name, 8080) for name in ("old", "new")]
    return World(d.gateway(), backends, [route(number) for number in range(ROUTES)]).model


def on_many_hosts(changed):
    def route(number):
        rule = d.rule("new" if number < changed else "old", f"/app-{number}")
        return d.route(f"route-{number}", rule, hostnames=[site.hostname(number)])

    return model(route)


def on_one_host(changed):
    def route(number):
        return d.route(f"route-{number}", d.rule("new" if number < changed else "old", f"/app-{number}"))

    return model(route)


def timed(name, function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    print(f"{name:50} {time.process_time() - start:6.2f} s")
    return result


def main():
    gc.disable()  # As in the commands.
    request = parse_request(f"{site.hostname(0)}/app-0")
    for layout, build in ("5,000 hosts", on_many_hosts), ("5,000 paths on one host", on_one_host):
        old = build(0)
        assert timed(f"{layout}: explain", explain, old, request).forwards
        for changed in 0, 1, ROUTES:
            assert len(timed(f"{layout}: diff, {changed} changed", diff, old, build(changed))) == changed


if __name__ == "__main__":
    main()
