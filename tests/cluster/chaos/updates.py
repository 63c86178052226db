"""The updates. Each starts and ends with a lane's plain route, and says what may be answered on the way.

A new Service and its endpoints are written just before the route that names them, with no wait between.
"""

from tests.cluster.chaos.lane import EVERYONE, GATEWAY, marked
from tests.support import documents as d
from tests.support import features as f


async def replace_a_backend(lane):
    await lane.settle_on(await lane.new_backend())


async def shift_weights(lane):
    old, new = lane.backend, await lane.new_backend()
    for weight in 10, 50, 100:
        shares = {old: 100 - weight, new: weight}
        refs = [d.backend_ref(each.name, weight=share) for each, share in shares.items()]
        mark = lane.unique("weights")
        answers = [f"{each.answer} {mark}" for each, share in shares.items() if share]
        await lane.change(answers, lane.route(marked(d.rule(None, "/shop", backendRefs=refs), mark)))
    await lane.settle_on(new)


async def reorder_rules(lane):
    """Of two rules with one match the first wins, and a rule with another match never does."""
    first, second, wrong = lane.backend, await lane.new_backend(), await lane.new_backend()
    rules = [marked(d.rule(each.name, "/shop"), "ordered") for each in (first, second)]
    rules += [d.rule(wrong.name, "/"), d.rule(wrong.name, "/other")]
    await lane.change([f"{first.answer} ordered"], lane.route(*rules))
    await lane.change([f"{second.answer} ordered"], lane.route(*reversed(rules)))
    await lane.settle_on(second)
    await lane.retire(wrong)


async def add_and_remove_a_narrower_route(lane):
    narrow, name = await lane.new_backend(), lane.unique("narrow")
    await lane.change([narrow.answer], lane.route(d.rule(narrow.name, "/shop/cart"), name=name))
    await lane.change([lane.backend.answer], delete=[f"HTTPRoute/{name}"])
    await lane.retire(narrow)


async def move_a_rule_between_objects(lane):
    old_name, lane.route_name = lane.route_name, lane.unique("route")
    await lane.settle_on(await lane.new_backend(), delete=[f"HTTPRoute/{old_name}"])


async def move_a_host_between_wildcard_and_exact(lane):
    wide = await lane.new_backend()
    await lane.change([wide.answer], lane.route(d.rule(wide.name, "/shop"), host=f"*.{lane.domain}"))
    await replace_a_backend(lane)
    await lane.retire(wide)


async def renumber_a_service_port(lane):
    """Add the new number, move the route to it, drop the old one; then change the port that it leads to."""
    backend, second, third = lane.backend, lane.next_port(), lane.next_port()
    await lane.change(
        [str(second)],
        lane.service(backend, {"web": 80, "next": 81}),
        lane.endpoints(backend, {"web": backend.port, "next": second}),
        lane.route(d.rule(None, "/shop", backendRefs=[d.backend_ref(backend.name, 81)])),
    )
    await lane.change(
        [str(third)], lane.service(backend, {"next": 81}), lane.endpoints(backend, {"next": third})
    )
    await replace_a_backend(lane)


async def switch_a_backend_to_tls(lane):
    name, answer = lane.backend.name, lane.backend.answer
    await lane.change([f"{answer} tls"], f.tls_policy(name, name))
    await lane.change([answer], delete=[f"BackendTLSPolicy/{name}"])


async def add_the_first_auth_policy(lane):
    server = await lane.new_backend(plain=True)
    check = f.external_auth(server=server.name, path="/authorize", allowedResponseHeaders=["x-mark"])
    guarded = lane.route(d.rule(lane.backend.name, "/shop", filters=[check]))
    await lane.change([f"{lane.backend.answer} authorized"], guarded)
    await replace_a_backend(lane)
    await lane.retire(server)


async def create_a_route_with_its_service(lane):
    clients, name = lane.site.clients, lane.unique("newcomer")
    async with clients.asking(lane.newcomer, ("http1", "grpc" if lane.grpc else "http2")):
        backend = await lane.new_backend()
        async with clients.changing(lane.newcomer, backend.answer):
            await lane.site.apply(lane.route(d.rule(backend.name), name=name, host=lane.newcomer.host))
        async with clients.changing(lane.newcomer, "404"):
            await lane.site.delete(f"HTTPRoute/{name}")
    await lane.retire(backend)


async def rotate_a_certificate(lane):
    clients, (name, secret) = lane.site.clients, lane.secret(lane.name)
    async with clients.asking(lane.certificates, ["handshake"]), clients.changing(lane.certificates, name):
        await lane.site.apply(secret)
    lane.certificate = name


async def add_and_remove_listeners(lane):
    """One on a new port, and one that takes the host's new connections with another certificate."""
    clients, secret_name = lane.site.clients, lane.unique("own")
    name, secret = lane.secret(secret_name)
    own = d.https(f"{lane.name}-own", secret_name, hostname=lane.answers.host, **EVERYONE)
    async with clients.asking(lane.certificates, ["handshake"]):
        async with clients.changing(lane.certificates, name):
            await lane.site.apply(secret)
            await lane.listen(own, d.listener(f"{lane.name}-port", 8080 + lane.grpc, **EVERYONE))
        async with clients.changing(lane.certificates, lane.certificate):
            await lane.listen()
    await lane.site.delete(f"Secret/{GATEWAY['namespace']}/{secret_name}")


def _httpproxy(lane, backend, prefix, mark, **policies):
    service = {"name": backend.name, "port": 80, **({"protocol": "h2c"} if lane.grpc else {})}
    route = {
        "conditions": [{"prefix": prefix}],
        "services": [service],
        "enableWebsockets": True,
        "requestHeadersPolicy": {"set": f.pairs(x_mark=mark)},
    }
    spec = {"virtualhost": {"fqdn": lane.answers.host}, "routes": [route | policies]}
    return d.document("projectcontour.io/v1", "HTTPProxy", lane.name, spec=spec)


async def _visit_httpproxy(lane, **policies):
    """The host moves to an HTTPProxy, which then gets these policies, and from there to an HTTPRoute."""
    backend = await lane.new_backend()
    await lane.change([f"{backend.answer} narrow"], _httpproxy(lane, backend, "/shop/cart", "narrow"))
    await lane.site.delete(f"HTTPRoute/{lane.route_name}")
    await lane.change([f"{backend.answer} alone"], _httpproxy(lane, backend, "/", "alone", **policies))
    await replace_a_backend(lane)
    await lane.site.delete(f"HTTPProxy/{lane.name}")
    await lane.retire(backend)


async def move_a_host_from_httpproxy_to_httproute(lane):
    await _visit_httpproxy(lane)


async def add_the_first_rate_limit(lane):
    await _visit_httpproxy(lane, rateLimitPolicy={"local": {"requests": 100_000, "unit": "second"}})


def updates_for(lane):
    everywhere = [
        replace_a_backend,
        shift_weights,
        reorder_rules,
        add_and_remove_a_narrower_route,
        move_a_rule_between_objects,
        move_a_host_between_wildcard_and_exact,
        renumber_a_service_port,
        switch_a_backend_to_tls,
        add_the_first_auth_policy,
        create_a_route_with_its_service,
    ]
    if lane.answers.tls:
        return [*everywhere, rotate_a_certificate, add_and_remove_listeners]
    # With TLS, an HTTPProxy has a filter chain of its own, whose connections are drained when it goes.
    return [*everywhere, move_a_host_from_httpproxy_to_httproute, add_the_first_rate_limit]
