import asyncio
import json
import shlex

import pytest
import yaml
from click.testing import CliRunner

from isoline.cli.main import main
from tests.support import ingress as i
from tests.support import policies as p
from tests.support.api_server import ApiServer, in_event_loop
from tests.support.controller import write_kubeconfig
from tests.support.docs import examples
from tests.support.documents import backend, flatten, gateway, listener, route, rule, service
from tests.support.features import filter_, pairs
from tests.unit.cli.test_check_cluster import CLASS, fill

BASICS = [gateway(), backend("a", 8080), backend("b", 8081)]


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, *documents):
        (tmp_path / name).write_text(yaml.safe_dump_all(list(flatten(documents)), sort_keys=False))
        return name

    return write


def isoline(*arguments, **options):
    return CliRunner().invoke(main, arguments, catch_exceptions=False, **options)


def explained(*arguments):
    result = isoline("explain", *arguments, "-o", "json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("page", ["explain.md", "diff.md"])
def test_the_manual_shows_real_output(page, tmp_path):
    (old,), (edit,) = examples("explain.md"), examples("diff.md")
    for folder in "old", "new":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "shop.yaml").write_text(old)
    (tmp_path / "shop.yaml").write_text(old)
    (tmp_path / "new" / "promo.yaml").write_text(edit)
    for session in (sessions := examples(page, "console")):
        command, _, output = session.partition("\n")
        assert isoline(*shlex.split(command)[2:]).stdout == output
    assert sessions


def test_json_has_the_status_the_backends_and_the_rules_line(write, tmp_path):
    path = write(
        "all.yaml", BASICS, route("shop", rule("a", "/a"), rule("b", "/b"), hostnames=["shop.example.com"])
    )
    found = explained("http://127.0.0.1/b", path, "-H", "Host: shop.example.com")
    assert found["status"] is None
    assert found["backends"] == [
        {
            "namespace": "default",
            "name": "b",
            "port": 80,
            "weight": 1,
            "kind": "Service",
            "readyEndpoints": ["127.0.0.1:8081"],
            "pooled": False,
        }
    ]
    assert (found["rule"]["object"], found["rule"]["field"]) == ("HTTPRoute/default/shop", "spec.rules[1]")
    assert (
        (tmp_path / found["rule"]["file"]).read_text().splitlines()[found["rule"]["line"]].endswith("name: b")
    )
    found = explained("http://127.0.0.1/b", path)
    assert (found["status"], found["backends"], found["rule"]) == (404, [], None)


def test_what_keeps_a_route_from_the_host_is_shown(write):
    bad = rule("a", matches=[{"path": {"type": "RegularExpression", "value": "/(a"}}])
    lost = route("lost", rule("a"), parentRefs=[{"name": "gatewya"}], hostnames=["*.example.com"])
    path = write(
        "all.yaml",
        BASICS,
        route("bad", bad, rule("absent", "/x")),
        lost,
        route("far", bad, hostnames=["example.org"]),
    )
    left_out = explained("shop.example.com/a", path)["leftOut"]
    assert [each["object"] for each in left_out] == ["HTTPRoute/default/bad", "HTTPRoute/default/lost"]
    assert left_out[1]["message"].endswith('(did you mean "gateway"?)')


@pytest.mark.parametrize(
    ("url", "absent", "why"),
    [
        (
            "shop.example.com",
            route(
                "team/shop",
                rule("a"),
                parentRefs=[{"name": "gateway", "namespace": "default"}],
                hostnames=["*.example.com"],
            ),
            "allows routes from namespace team",
        ),
        (
            "shop.example.com",
            i.ingress("shop", i.host("shop.example.com", i.path("a")), ingressClassName="nginx"),
            "--all-classes",
        ),
        (
            "tls://shop.example.com",
            route(
                "shop",
                rule("a"),
                kind="TLSRoute",
                parentRefs=[{"name": "gatewya"}],
                hostnames=["shop.example.com"],
            ),
            "did you mean",
        ),
    ],
)
def test_an_object_that_is_left_out_is_the_cause(write, url, absent, why):
    both = gateway(listener(), listener("tls", 443, "TLS", tls={"mode": "Passthrough"}))
    path = write("all.yaml", both, BASICS[1:], absent)
    cause = explained(url, path)["outcomes"][0]["cause"]
    assert cause["message"].endswith("/shop asks for shop.example.com, but is left out")
    assert why in cause["findings"][0]["message"]
    assert "left out" not in explained(url.replace(".com", ".org"), path)["outcomes"][0]["cause"]["message"]


def test_a_request_that_no_child_takes(write):
    parent = route("parent", p.ruled(None, "/shop", name="shop"), hostnames=["shop.example.com"])
    child = p.child("cart", rule("a", "/shop/cart"), rule("a", "/pay"))
    path = write("all.yaml", BASICS, p.policy(delegationPolicy=p.EVERYONE), parent, child)
    assert (
        "Parent    HTTPRoute/default/parent" in isoline("explain", "shop.example.com/shop/cart", path).stdout
    )
    found = explained("shop.example.com/shop/pay", path)
    assert "no child takes this one" in found["outcomes"][0]["cause"]["message"]
    assert [each["field"] for each in found["leftOut"]] == ["spec.rules[1]"]
    assert explained("example.org/shop/pay", path)["leftOut"] == []


def test_a_tls_route_on_another_port_is_pointed_out(write):
    both = gateway(listener(), listener("tls", 443, "TLS", tls={"mode": "Passthrough"}))
    path = write(
        "all.yaml", both, BASICS[1:], route("db", rule("a"), kind="TLSRoute", hostnames=["db.example.com"])
    )
    assert "port 443 has a rule for it" in isoline("explain", "db.example.com", path).stdout
    assert "port 443" not in isoline("explain", "example.org", path).stdout


@pytest.mark.parametrize(
    ("given", "missing"),
    [(BASICS[0], "Service/default/a, Service/default/b"), (BASICS[1:], "Gateway/default/gateway")],
)
def test_diff_warns_where_missing_objects_hide_a_change(write, given, missing):
    old, new = (write(f"{name}.yaml", given, route("r", rule(name))) for name in "ab")
    result = isoline("diff", old, new)
    assert (result.exit_code, result.stdout) == (0, "")
    assert f"refer to {missing}, which neither side has" in result.stderr
    assert isoline("diff", old, old).output == ""


def test_built_in_listeners_and_the_configuration_file(write, tmp_path):
    path = write("all.yaml", backend("a", 8080), i.ingress("web", i.host("example.com", i.path("a", "/a/b"))))
    assert (
        "Listener  Gateway/default/isoline (built in)" in isoline("explain", "example.com/a//b", path).stdout
    )
    assert explained("example.com/a//b", path)["matchedPath"] == "/a/b"
    (tmp_path / "config").write_text("disableMergeSlashes: true")
    assert explained("example.com/a//b", path, "--config", "config")["status"] == 404


def test_two_gateways_on_one_port_need_a_choice(write):
    path = write("all.yaml", BASICS, gateway(name="other"), route("r", rule("a")))
    result = isoline("explain", "example.com", path)
    assert result.exit_code == 2
    assert "default/gateway and default/other" in result.stderr
    assert "--gateway" in result.stderr
    assert explained("example.com", path, "--gateway", "default/other")["status"] == 404


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("explain ftp://example.com all.yaml", "scheme must be one of"),
        ("explain http://:80 all.yaml", "needs a host"),
        ("explain tcp://example.com all.yaml", "needs a port"),
        ("explain example.com:99999 all.yaml", "host or port is not valid"),
        ("explain example.com all.yaml -H nonsense", "write 'Name: value'"),
        ("explain example.com all.yaml -X 'G T'", "is not a method"),
        ("explain example.com all.yaml --client me", "IPv4 or IPv6"),
        ("explain example.com all.yaml --gateway default/absent", "does not exist"),
        ("explain example.com", "Give a PATH"),
        ("explain example.com absent.yaml", "absent.yaml"),
        ("explain example.com all.yaml broken.yaml", "broken.yaml:"),
        ("diff all.yaml", "Give OLD and NEW"),
        ("diff - -", "Only one"),
        ("diff all.yaml broken.yaml", "broken.yaml:"),
        ("diff all.yaml all.yaml --gateway default/absent", "does not exist"),
    ],
)
def test_an_unusable_call(write, tmp_path, arguments, complaint):
    write("all.yaml", BASICS)
    (tmp_path / "broken.yaml").write_text("a: [")
    result = isoline(*shlex.split(arguments), "-o", "json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr


@pytest.mark.parametrize("output", ["text", "markdown"])
def test_a_refactoring_prints_nothing(write, output):
    old = write("old.yaml", BASICS, route("one", rule("a", "/a"), rule("b")))
    new = write("new.yaml", BASICS, route("two", rule("b")), route("three", rule("a", "/a/")))
    result = isoline("diff", old, new, "-o", output)
    assert (result.exit_code, result.output) == (0, "")


def test_a_differences_example_can_be_given_to_explain(write, tmp_path):
    narrow = rule("b", matches=[{"method": "POST", "headers": pairs(x_user="o'brien")}])
    old, new = (
        write("old.yaml", BASICS, route("r", rule("a"))),
        write("new.yaml", BASICS, route("r", rule("a"), narrow)),
    )
    result = isoline("diff", "-", new, "-o", "json", input=(tmp_path / old).read_text())
    (difference,) = json.loads(result.stdout)["differences"]
    assert (result.exit_code, difference["new"]["field"]) == (1, "spec.rules[1]")
    arguments = shlex.split(difference["example"]["arguments"])
    assert [explained(*arguments, path)["backends"][0]["name"] for path in (old, new)] == ["a", "b"]


def test_a_renamed_gateway_is_compared_with_its_former_self(write):
    renamed = gateway(name="edge"), route("r", rule("a"), parentRefs=[{"name": "edge"}]), BASICS[1:]
    result = isoline("diff", write("old.yaml", BASICS, route("r", rule("a"))), write("new.yaml", renamed))
    assert (result.exit_code, result.stdout) == (0, "")
    assert "an address of its own" in result.stderr


def test_a_change_between_refusals_is_one_line(write):
    site = i.ingress("shop", i.host("shop.example.com", i.path("a", "/a", "Exact")))
    old, new = write("old.yaml", BASICS[1:]), write("new.yaml", BASICS[1:], site)
    line = (
        "shop.example.com:80: connection refused -> 403 (no WebSockets), as for http://shop.example.com/ -H"
    )
    heading = "Refused on both sides, in another way"
    text = isoline("diff", old, new).stdout
    assert f"\n\n{heading}:\n  {line}" in text
    assert text.endswith(", 1 only in the kind of refusal\n")
    assert f"\n\n#### {heading}\n\n- `{line}" in isoline("diff", old, new, "-o", "markdown").stdout


@pytest.mark.parametrize("output", ["text", "markdown", "json"])
def test_diff_shows_that_a_credential_changed_and_never_the_credential(write, output):
    def site(name, secret):
        sets = filter_("RequestHeaderModifier", set=pairs(authorization=f"Bearer {secret}", **{name: secret}))
        match = {"headers": pairs(x_api_key=secret, tier="gold"), "queryParams": pairs(token=secret)}
        return write(
            f"{name}.yaml", BASICS, route("r", rule("a", filters=[sets]), rule("b", matches=[match]))
        )

    text = isoline("diff", site("old", "s3cret1"), site("new", "s3cret2"), "-o", output).stdout
    assert "s3cret" not in text
    assert "set new: [redacted], with a different value for authorization" in text
    assert "tier: gold" in text


def test_markdown_keeps_text_as_text_and_fits_a_comment(write):
    marked = rule("a", filters=[filter_("RequestHeaderModifier", set=pairs(vary="`` @team <b>"))])
    old, new = write("old.yaml", BASICS, route("r", rule("a"))), write("new.yaml", BASICS, route("r", marked))
    assert (
        "- gains request headers: ``` set vary: `` @team <b> ```\n"
        in isoline("diff", old, new, "-o", "markdown").stdout
    )
    many = [route(f"r{n}", rule("b", f"/{'x' * 200}{n}")) for n in range(150)]
    comment = isoline("diff", old, write("many.yaml", BASICS, many), "-o", "markdown").stdout
    assert len(comment) < 65_536
    assert "more do not fit in a comment" in comment


@in_event_loop
async def test_both_read_a_cluster(write, tmp_path):
    shop = route("shop", rule("a"), hostnames=["shop.example.com"])
    async with ApiServer() as server:
        fill(server, CLASS, gateway(), gateway(name="other"), service("a"), service("b"), shop)
        kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", {"server": server.url}, {})

        async def ask(*arguments):
            flags = "--cluster", "--kubeconfig", str(kubeconfig), "-o", "json"
            return json.loads((await asyncio.to_thread(isoline, *arguments, *flags)).stdout)

        async def answers(*paths):
            return [each["changes"][0]["new"] for each in (await ask("diff", *paths))["differences"]]

        found = await ask("explain", "shop.example.com")
        assert (found["gateway"], found["rule"]["file"]) == ("Gateway/default/gateway", "<cluster>")
        edited = write("edited.yaml", route("shop", rule("b"), hostnames=["shop.example.com"]))
        assert (await ask("explain", "shop.example.com", edited))["backends"][0]["name"] == "b"
        assert await answers(edited) == ["default/b:80 (no ready endpoint)"]
        assert await answers(write("same.yaml", shop)) == []
        assert await answers("same.yaml", write("deleted.yaml", service("a"))) == ["404 (no rule)"]
        assert {request.method for request in server.requests} == {"GET"}


def theirs(backend):
    return i.ingress("shop", i.host("example.com", i.path(backend)), ingressClassName="other")


def test_check_and_dump_name_what_they_pass_over(write):
    site = write("site.yaml", BASICS[1:], theirs("a"))
    for command in "check", "dump":
        assert "passed over Ingress/default/shop" in isoline(command, site).stderr
        assert isoline(command, site, "--all-classes").stderr == ""


def test_diff_warns_of_a_change_that_it_passes_over(write):
    old, new = write("old.yaml", BASICS, theirs("a")), write("new.yaml", BASICS, theirs("b"))
    result = isoline("diff", old, new)
    assert (result.exit_code, result.stdout) == (0, "")
    assert "passed over Ingress/default/shop" in result.stderr
    assert isoline("diff", old, old).stderr == ""
    assert isoline("diff", old, new, "--all-classes").exit_code == 1


def test_explain_notices_a_url_in_the_place_of_a_path(write):
    result = isoline("explain", write("site.yaml", BASICS), "http://example.com/")
    assert result.exit_code == 2
    assert "The URL comes first" in result.stderr
