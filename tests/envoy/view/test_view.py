"""One `isoline run --ui` with a real Envoy, seen through Chromium, `isoline status` and plain HTTP."""

import base64
import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from isoline.view import server
from tests.support.browser import ENTER, TAB, Browser
from tests.support.controller import ISOLINE
from tests.support.documents import (
    backend,
    backend_ref,
    document,
    gateway,
    gateway_api,
    https,
    listener,
    route,
    rule,
    service,
)
from tests.support.ingress import host, ingress, path, simple_proxy
from tests.support.live import accepts, eventually
from tests.support.pki import Certificate
from tests.support.servers import HttpServer
from tests.support.view import View, ViewedRun, write

MARKUP = "<img src=x onerror=alert(1)><b>\x9b2J"
PASSWORD = "hunter2-hunter2"
CERTIFICATE = Certificate("*.test")
SEARCH = "#search"

pytestmark = pytest.mark.timeout(900)  # In CI the first to need Chromium installs it.


def secret(name, chain, key):
    data = {"tls.crt": chain, "tls.key": key}
    encoded = {name: base64.b64encode(text.encode()).decode() for name, text in data.items()}
    return document("v1", "Secret", name, type="kubernetes.io/tls", data=encoded)


def site(port):
    odd = {"path": {"type": "RegularExpression", "value": f"({MARKUP}"}}
    tagged = {"headers": [{"name": "x-tag", "value": "<i>tag</i>"}]}
    return [
        gateway(
            listener(),
            https(),
            https("spoilt", "spoilt", 8443),
            allowedListeners={"namespaces": {"from": "Same"}},
        ),
        secret("tls", CERTIFICATE.pem, CERTIFICATE.key_pem),
        secret("spoilt", PASSWORD, PASSWORD),
        backend("web", port),
        service("empty"),
        web("good", rule("web", "/shop"), rule("web", matches=[tagged])),
        web("odd", rule("web", matches=[odd]), rule("web")),
        web("lost", rule("wbe")),
        web("down", rule("empty")),
        service("spare"),
        web("canary", rule(backendRefs=[backend_ref("web"), backend_ref("spare", weight=0)])),
        simple_proxy("proxy", "proxy.test", {"/": "web"}),
        ingress("old", host("old.test", path("web")), ingressClassName="isoline"),
    ]


def web(name, *rules):
    return route(name, *rules, hostnames=[f"{name}.test"], parentRefs=[{"name": "gateway", "port": 80}])


def box(id_):
    return f'.box[data-id="{id_}"]'


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, manifests = tmp_path_factory.mktemp("run"), tmp_path_factory.mktemp("manifests")
    (config := folder / "config.yaml").write_text("defaultGateway: default/gateway")
    with HttpServer("web") as origin:
        write(manifests / "site.yaml", site(origin.port))
        with ViewedRun(folder, manifests, f"--config={config}") as started:
            started.manifests = manifests
            eventually(lambda: started.view.ask("overview")["summary"]["proxies"]["current"])
            yield started
    assert "Traceback" not in started.output


@pytest.fixture
def extra(run):
    """A file for a test's own objects."""
    before = run.view.ask("overview")
    yield (file := run.manifests / "extra.yaml")
    file.unlink(missing_ok=True)
    eventually(lambda: run.view.ask("overview") == before)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as opened:
        yield opened


@pytest.fixture
def page(browser, run):
    browser.resize()
    browser.open(run.view.url)
    browser.shows(box("HTTPRoute/default/good"))
    yield browser
    assert [each for each in browser.complaints() if "status of 400" not in each] == []


def test_the_graph_is_coloured_by_status_with_problems_first(page):
    look = "return [...document.querySelectorAll('.box')].map(e => [e.dataset.id, e.className, e.offsetTop])"
    boxes = page.run(look)
    assert {id_: classes.removeprefix("box ") for id_, classes, _ in boxes} == {
        "Gateway/default/gateway": "error",
        "Gateway/default/gateway#0": "ok",
        "Gateway/default/gateway#1": "ok",
        "Gateway/default/gateway#2": "error",
        **{f"HTTPRoute/default/{name}": "error" for name in ("odd", "lost", "down")},
        **dict.fromkeys(["HTTPRoute/default/good", "HTTPProxy/default/proxy", "Ingress/default/old"], "ok"),
        "HTTPRoute/default/canary": "warning",
        "Service/default/spare:80": "warning",
        "Service/default/web:80": "ok",
        "Service/default/empty:80": "error",
        "Service/default/wbe": "error",
    }
    routes = sorted((top, classes) for id_, classes, top in boxes if id_.startswith(("HTTP", "Ingress")))
    assert [classes for _, classes in routes] == ["box error"] * 3 + ["box warning"] + ["box ok"] * 3
    colours = "return arguments[0].map(s => getComputedStyle(document.querySelector(s)).backgroundColor)"
    assert len(set(page.run(colours, [".box.ok", ".box.warning", ".box.error"]))) == 3
    page.shows("#problems", 'did you mean "web"?')
    page.shows("#problems", "site.yaml:")


def test_a_click_shows_the_details_and_the_ways_through_a_box(page):
    page.click(box("Ingress/default/old"))
    page.shows("#details", "→ default/web:80")
    assert [each.split("\n")[1] for each in page.texts(".box.lit")] == [
        "gateway",
        "http :80",
        "default/old",
        "default/web",
    ]


def test_users_text_stays_text_and_nothing_comes_from_elsewhere(page, run):
    page.shows("#problems", "<img src=x onerror=alert(1)>")
    page.click(box("HTTPRoute/default/good"))
    page.shows("#details", "<i>tag</i>")
    page.type("[name=url]", f"http://good.test/?<u>x</u>{ENTER}")
    page.shows("#answer", "<u>x</u>")
    assert page.texts("main img, main i, main u") == []
    loaded = page.run("return performance.getEntriesByType('resource').map(each => each.name)")
    assert loaded and all(each.startswith(run.view.url) for each in loaded)
    with pytest.raises(RuntimeError, match="TrustedHTML"):
        page.run("document.getElementById('answer').innerHTML = '<u>x</u>'")
    page.complaints()


def test_the_box_explains_what_envoy_does(page, run):
    page.type("[name=url]", f"http://good.test:{80 + run.offset}/shop/1{ENTER}")
    page.shows("#answer .result.ok", "forwarded to default/web:80")
    page.shows(".box.chosen", "default/good")
    assert run.get("good.test", "/shop/1").status == 200

    for name, status in ("good", 404), ("lost", 500), ("down", 503):
        page.type("[name=url]", f"{name}.test/other{ENTER}")
        page.shows("#answer .result.error", f"{status} from the proxy")
        assert run.get(f"{name}.test", "/other").status == status

    page.type("[name=headers]", "x-tag: <i>tag</i>")
    page.type("[name=url]", f"good.test/other{ENTER}")
    page.shows("#answer .result.ok", "forwarded")
    page.type("[name=url]", f"ftp://good.test{ENTER}")
    page.shows("#answer .result.error", "the URL's scheme must be one of")


def test_the_page_and_its_explanation_follow_edits(page, extra):
    page.type("[name=url]", f"new.test{ENTER}")
    page.shows("#answer", "404 from the proxy")
    write(extra, web("new", rule("web")))
    page.shows(box("HTTPRoute/default/new") + ".ok")
    page.shows("#answer", "forwarded to default/web:80")
    extra.write_text("kind: [")
    page.shows("#problems", "extra.yaml:")


@pytest.mark.skipif(sys.platform != "linux", reason="finds Envoy in /proc")
def test_a_proxy_that_lags_is_shown_until_it_catches_up(page, run, extra):
    (envoy,) = run.children()
    os.kill(envoy, signal.SIGSTOP)
    try:
        write(extra, web("new", rule("web")))
        page.shows("#proxies", "lagging")
        page.shows("#proxies", "new.test")
    finally:
        os.kill(envoy, signal.SIGCONT)
    page.shows("#proxies", "current")


def test_search_finds_a_route_among_more_than_are_drawn(page, extra):
    write(extra, [web(f"many-{n:03}", rule("web", f"/path-{n:03}")) for n in range(120)])
    page.shows("#shown", "25 of 127 routes")
    page.click("#more")
    page.shows("#shown", "50 of 127 routes")
    assert page.texts(box("HTTPRoute/default/many-119")) == []
    for words in "MANY-119.test", "httproute path-119":
        page.type(SEARCH, "nothing-like-it")
        page.shows("#shown", "No route matches")
        page.type(SEARCH, words)
        page.shows(box("HTTPRoute/default/many-119"))
        assert len(page.texts(".box")) == 4
        page.shows("#problems", "0 of ")


def test_an_explanation_follows_an_edit_that_leaves_the_graph_alone(page, extra):
    page.type("[name=url]", f"new.test/cart/x{ENTER}")
    for prefix in "/v2", "/v3":
        rewrite = {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": prefix}}
        write(
            extra, web("new", rule("web", "/cart", filters=[{"type": "URLRewrite", "urlRewrite": rewrite}]))
        )
        page.shows("#answer", f"new.test{prefix}/x")
        page.shows(box("HTTPRoute/default/new"))
        page.shows("#proxies", "current")


def test_a_gateway_whose_port_clashes_is_not_said_to_forward(page, extra):
    new = route("new", rule("web"), hostnames=["new.test"], parentRefs=[{"name": "second"}])
    write(extra, gateway(name="second"), new)
    page.type("[name=url]", f"new.test{ENTER}")
    page.shows("#answer .result.error", "not served as configured")
    page.shows("#answer", "both want TCP port")
    page.shows(box("Gateway/default/second#0") + ".error")
    page.shows(box("HTTPRoute/default/new") + ".warning")


def test_a_listener_that_envoy_refuses_is_not_said_to_forward(page, run, extra):
    own = listener("own", 82)
    added = gateway_api(
        "ListenerSet", "set", parentRef={"name": "gateway"}, listeners=[own, listener("taken", 81)]
    )
    parents = [{"kind": "ListenerSet", "name": "set"}]
    with socket.create_server((run.address, 81 + run.offset)):
        write(extra, added, route("new", rule("web"), hostnames=["new.test"], parentRefs=parents))
        page.shows("#proxies", "refusing")
        page.type("[name=url]", f"new.test:81{ENTER}")
        page.shows("#answer .result.error", "not served as configured")
        page.shows("#answer", "Envoy refuses listener tcp-81")
        page.shows(box("ListenerSet/default/set#1") + ".error")
        page.shows(box("ListenerSet/default/set#0") + ".ok")
        page.type("[name=url]", f"good.test/shop{ENTER}")
        page.shows("#answer .result.ok", "forwarded")


def test_search_finds_the_routes_that_serve_a_host_or_a_url(page, extra):
    write(extra, route("wild", rule("web"), hostnames=["*.wild.test"]))
    for words, name in ("a.b.wild.test", "wild"), ("https://Good.test:8443/shop/1?x=1", "good"):
        page.type(SEARCH, words)
        eventually(lambda name=name: page.texts(".box[data-id^=HTTP] b") == [f"default/{name}"], words)


def test_a_mistyped_class_is_a_problem(page, extra):
    write(extra, ingress("typo", host("typo.test", path("web")), ingressClassName="isolin"))
    page.shows("#problems", 'no IngressClass is named "isolin" (did you mean "isoline"?)')
    page.type(SEARCH, "typo.test")
    page.shows(box("Ingress/default/typo") + ".warning")
    page.type("[name=url]", f"typo.test{ENTER}")
    page.shows("#answer", "Ingress/default/typo asks for typo.test")


def edges(page, selector):
    return page.run("return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector)


def is_in_sight(page, selector):
    found, (width, height) = edges(page, selector), page.run("return [innerWidth, innerHeight]")
    return 0 <= found["top"] < found["bottom"] <= height and 0 <= found["left"] < found["right"] <= width


def test_on_a_phone_a_file_stays_out_of_its_reason(page):
    page.resize(width=390)
    assert edges(page, "#problems .place")["bottom"] <= edges(page, "#problems li:has(.place) p")["top"]


def test_on_a_phone_routes_fit_and_details_open_in_sight(page):
    page.resize(width=390, height=600)
    page.click(box("HTTPRoute/default/lost"))
    page.shows("#details", "lost.test")
    assert is_in_sight(page, "#details")
    assert is_in_sight(page, ".box.chosen")
    assert edges(page, ".box.chosen")["bottom"] <= edges(page, "#details")["top"]
    assert page.run("return document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("width", [390, 1360])
def test_the_banner_stays_in_sight(page, width):
    page.resize(width=width, height=400)
    page.run("window.fetch = () => Promise.reject()")
    page.shows("#banner", "isoline does not answer")
    page.run("scrollTo(0, document.body.scrollHeight)")
    assert page.run("return scrollY") and is_in_sight(page, "#banner")


def focused(page):
    return page.run("const e = document.activeElement; return e.dataset.id || e.name || e.id || e.innerText")


def test_explain_is_two_tabs_away(page):
    page.press(TAB)
    page.press(TAB)
    assert focused(page) == "url"


def test_the_focus_survives_a_redraw_and_returns_on_close(page, extra):
    page.click(box("HTTPRoute/default/good"))
    page.press(TAB)
    assert focused(page) == "Close"
    write(extra, web("new", rule("web")))
    page.shows(box("HTTPRoute/default/new"))
    page.press(ENTER)
    assert focused(page) == "HTTPRoute/default/good"
    assert page.run("return document.getElementById('details').hidden")


def test_back_undoes_each_step(page):
    def state():
        return page.run(
            """const $ = (selector) => document.querySelector(selector);
            return [$('#search')?.value, $('[name=url]')?.value, $('#details')?.hidden]"""
        )

    page.type(SEARCH, "good")
    page.type("[name=url]", f"good.test/secret{ENTER}")
    page.click(box("HTTPRoute/default/good"))
    assert "secret" not in page.run("return location.href + JSON.stringify(history.state)")
    for expected in ["good", "good.test/secret", True], ["good", "", True], ["", "", True]:
        page.back()
        assert state() == expected


def test_details_give_each_rules_line_and_say_where_they_stop(page, extra):
    paths = [path("web", f"/{n}") for n in range(201)]
    write(
        extra, web("new", rule("web")), ingress("big", host("big.test", *paths), ingressClassName="isoline")
    )
    page.click(box("Ingress/default/big"))
    page.shows("#details", "The first 200 of 201 rules")
    assert all("extra.yaml:3" in each for each in page.texts("#details .rule"))
    page.click(box("Gateway/default/gateway#1"))
    page.shows("#details", "site.yaml:1")


def test_a_route_stands_beside_its_first_backend(page, extra):
    for_each = [[f"s{n}-{side}" for side in "abc"] for n in range(4)]
    routes = [web(f"r{n}", rule(backendRefs=[*map(backend_ref, names)])) for n, names in enumerate(for_each)]
    write(extra, routes, [service(name) for names in for_each for name in names])
    page.shows(box("Service/default/s3-c:80"))
    for n in range(4):
        pair = f"HTTPRoute/default/r{n}", f"Service/default/s{n}-a:80"
        assert len({edges(page, box(each))["top"] for each in pair}) == 1


def test_a_pasted_curl_command_is_explained(page, run):
    page.click("[name=url]")
    command = (
        f"curl -sSk 'http://{run.address}:{80 + run.offset}/other' \\\n  -H 'Host: good.test' \\\n"
        f"  -H 'x-tag: <i>tag</i>' -b 'session={'x' * 9000}' -d a=1 | jq ."
    )
    page.devtools("Input.insertText", text=command)
    page.press(ENTER)
    page.shows("#answer .result.ok", "forwarded to default/web:80")
    page.shows("#answer", "POST good.test/other")
    for text, message in (
        ("curl -H 'Host: a", "a quote that is not closed"),
        ("good.test:eighty", "host or port is not valid"),
        ("wget http://good.test", "has a space"),
        ("http://[::1", "host or port is not valid"),
    ):
        page.type("[name=url]", text + ENTER)
        page.shows("#answer .result.error", message)


def test_a_hidden_page_stops_asking(page):
    page.run(
        """Object.defineProperty(document, 'hidden', {value: true});
        window.timers = [];
        window.setTimeout = (...call) => window.timers.push(call);
        window.clearTimeout = () => window.timers.push('cleared');
        document.dispatchEvent(new Event('visibilitychange'));"""
    )
    assert page.run("return window.timers") == ["cleared"]


def test_status_gives_the_same_overview(run):
    done = run.view.status()
    assert done.returncode == 1
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert lines.index("Problems") < lines.index("Gateways") < lines.index("Proxies") < lines.index("Routes")
    assert {
        "Routes 3 error, 1 warning, 3 ok",
        "error Service/default/empty: port 80 has no ready endpoint",
        "ok listener http HTTP *:80 7 routes",
        "error HTTPRoute/default/lost lost.test default/wbe (missing)",
        "ok Ingress/default/old old.test default/web:80 (1 ready)",
    } <= set(lines)
    assert "<b>\\x9b2J" in done.stdout and "\x9b" not in done.stdout

    done = run.view.status("proxy.test", "-o", "json")
    assert done.returncode == 0
    assert json.loads(done.stdout)["routes"] == [
        {
            "id": "HTTPProxy/default/proxy",
            "object": "HTTPProxy/default/proxy",
            "status": "ok",
            "note": None,
            "hostnames": ["proxy.test"],
            "gateways": ["Gateway/default/gateway"],
            "listeners": ["Gateway/default/gateway#0"],
            "backends": ["Service/default/web:80"],
        }
    ]


def test_status_says_what_to_do_when_it_finds_no_view():
    with socket.socket() as closed, HttpServer("web") as other:
        closed.bind(("127.0.0.1", 0))
        for port, text in (closed.getsockname()[1], "nothing answers"), (other.port, "not isoline's"):
            done = View(port).status()
            assert (done.returncode, done.stdout) == (2, "")
            assert text in done.stderr and "kubectl" in done.stderr


def test_no_answer_holds_a_key_or_a_secrets_content(run):
    answers = [
        run.view.ask("overview", details="Gateway/default/gateway#2"),
        *(run.view.ask("explain", url=f"https://good.test:{port}") for port in (443, 8443)),
    ]
    text = json.dumps(answers)
    assert "Secret/default/tls" in text and "Secret/default/spoilt" in text
    for content in PASSWORD, CERTIFICATE.key_pem, CERTIFICATE.pem:
        assert content.splitlines()[:2][-1] not in text
        assert base64.b64encode(content.encode()).decode()[:60] not in text


@pytest.mark.parametrize("target", ["/", "/main.js", "/api/overview", "/api/explain?url=good.test"])
def test_it_answers_only_to_reads_under_a_loopback_name(run, target):
    for name in "localhost", "LOCALHOST:9999", "127.0.0.1:1", "[::1]", "[::1]:8003":
        answer = run.view.get(target, name)
        assert answer.status == 200
        assert answer.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
    for name in (
        "example.test",
        f"example.test:{run.view.port}",
        "localhost.example.test",
        "localhost:1@x",
        "",
    ):
        assert run.view.get(target, name).status == 403
    assert run.view.get(target, method="POST").status == 405


def test_it_refuses_other_sites_other_files_and_bad_questions(run):
    assert run.view.get("/api/overview", headers={"Sec-Fetch-Site": "cross-site"}).status == 403
    for target in "/../server.py", "/%2e%2e/server.py", "/absent.js", f"/{'a' * 300}.js":
        assert run.view.get(target).status == 404
    for query in "overview?limit=-1", "explain", "explain?url=http://a:99999", "explain?url=a&header=b":
        assert run.view.get(f"/api/{query}").status == 400


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
def test_it_stays_on_loopback_whatever_envoy_binds(run):
    assert run.address != server.ADDRESS
    assert not accepts(run.address, run.view.port)


def test_a_taken_port_stops_run(run):
    command = [ISOLINE, "run", run.manifests, f"--ui-port={run.view.port}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert "cannot serve the live view" in done.stderr and "--ui-port" in done.stderr
