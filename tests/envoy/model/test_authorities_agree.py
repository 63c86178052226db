"""What is said of a CA bundle or a revocation list is what a real Envoy makes of it."""

import http.client
import random
from datetime import UTC, datetime

from isoline.analyze.lint.certificates import authority_warnings
from tests.support import client
from tests.support.bare_envoy import bare_envoy, inline, key_pair
from tests.support.documents import document
from tests.support.httpproxy import secure, state, to
from tests.support.key_pair_kinds import EXTENSIONS, FIELDS, LAYOUTS, NAMES
from tests.support.live import Live
from tests.support.odd_certificates import (
    AUTHORITY,
    FALSE,
    NULL,
    SERVER_AUTH,
    TRUE,
    Odd,
    bits,
    der,
    extension,
    number,
    oid,
    pem,
    seq,
)
from tests.support.pki import Certificate, client_context
from tests.support.servers import HttpServer

DAMAGED = 40
SERVER = Certificate("*.example.com")
ROOT = Odd("root", AUTHORITY)
GOOD, REVOKED = Odd("good", issuer=ROOT), Odd("revoked", issuer=ROOT)


def crl(**options):
    return pem("X509 CRL", ROOT.revocations(REVOKED, **options))


def root_with(**options):
    return Odd("root", AUTHORITY, key=ROOT.key, **options).pem


def damaged(content, chance):
    """With one byte changed, and none of the signature's."""
    at = chance.randrange(len(content) - 80)
    return content[:at] + bytes([content[at] ^ 1 << chance.randrange(8)]) + content[at + 1 :]


def bundles():
    """By kind: ca.crt and crl.pem."""
    spares = {kind: Odd(*each) for kind, each in NAMES.items()}
    spares |= {kind: Odd("spare", *each) for kind, each in EXTENSIONS.items()}
    spares |= {kind: Odd("spare", AUTHORITY, **each) for kind, each in FIELDS.items()}
    spares["unknown key"] = Odd("spare", public_key=seq(seq(oid("1.2.3")), bits(b"x")))
    found = {f"beside {kind}": (each.pem + ROOT.pem, "") for kind, each in spares.items()}
    found |= {f"{kind} bundle": (each(ROOT.pem, ROOT.key_pem)[0], "") for kind, each in LAYOUTS.items()}
    found |= {f"{kind} list": (ROOT.pem, each(crl(), ROOT.key_pem)[0]) for kind, each in LAYOUTS.items()}
    trust = seq(seq(oid(SERVER_AUTH)), der(0x0C, b"spare"))
    found |= {
        "with trust settings": (ROOT.pem + pem("TRUSTED CERTIFICATE", spares["none"].der + trust), ""),
        "with bad trust settings": (ROOT.pem + pem("TRUSTED CERTIFICATE", spares["none"].der + NULL), ""),
        "cut": (ROOT.pem + spares["none"].pem[:150], ""),
        "expired root": (root_with(days=(-9, -1)), ""),
        "future root": (root_with(days=(2, 9)), ""),
        "list in the bundle": (ROOT.pem + crl(), ""),
        "list as the bundle": (crl(), ""),
    }
    lists = {
        "version 1": crl(version=b""),
        "version 1 spelt out": crl(version=number(0)),
        "version 1 with extensions": crl(version=b"", extensions=[extension("2.5.29.20", number(1))]),
        "version 3": crl(version=number(2)),
        "no next update": crl(days=(-1,)),
        "expired": crl(days=(-9, -1)),
        "future": crl(days=(2, 9)),
        "expired before its renewal": crl(days=(-9, -1)) + crl(),
        "another's": pem("X509 CRL", Odd("other").revocations()),
        "another's first": pem("X509 CRL", Odd("other").revocations()) + crl(),
        "cut second": crl() + crl()[:99],
        "with a reason": crl(entry=extension("2.5.29.21", der(0x0A, b"\1"))),
        "critical entry": crl(entry=extension("1.2.3", b"x", TRUE)),
        "not critical, spelt out": crl(extensions=[extension("1.2.3", b"x", FALSE)]),
        "delta": crl(extensions=[extension("2.5.29.27", number(1), TRUE)]),
        "key identifier": crl(extensions=[extension("2.5.29.35", seq(der(0x80, b"id")))]),
        "malformed key identifier": crl(extensions=[extension("2.5.29.35", NULL)]),
        "for end entities": crl(extensions=[extension("2.5.29.28", seq(der(0x81, b"\xff")), TRUE)]),
        "malformed scope": crl(extensions=[extension("2.5.29.28", seq(NULL), TRUE)]),
    }
    found |= {f"list: {kind}": (ROOT.pem, each) for kind, each in lists.items()}
    chance, other = random.Random(1), Odd("spare", AUTHORITY)
    for n in range(DAMAGED):
        found[f"damaged {n}"] = ROOT.pem + pem("CERTIFICATE", damaged(other.der, chance)), ""
        spoilt = damaged(other.revocations(REVOKED, extensions=[extension("2.5.29.20", number(1))]), chance)
        found[f"damaged list {n}"] = ROOT.pem, crl() + pem("X509 CRL", spoilt)
    return found


def admitted(connect, position, contexts):
    host, found = f"n{position}.example.com", set()
    for peer, context in contexts.items():
        try:
            with connect(position) as plain, context.wrap_socket(plain, server_hostname=host) as connection:
                found |= {peer} if client.exchange(connection, host).fate == "app" else set()
        except (OSError, http.client.HTTPException):
            pass
    return found


def test_bundles_and_revocation_lists():
    kinds = bundles()
    peers = {"good": client_context(GOOD), "revoked": client_context(REVOKED)}
    contexts, site = [], [SERVER.secret()]
    for n, (bundle, lists) in enumerate(kinds.values()):
        validation = {"trusted_ca": inline(bundle)} | ({"crl": inline(lists)} if lists else {})
        contexts.append(key_pair(SERVER.pem, SERVER.key_pem) | {"validation_context": validation})
        tls = {"clientValidation": {"caSecret": f"n{n}"} | ({"crlSecret": f"n{n}"} if lists else {})}
        site.append(document("v1", "Secret", f"n{n}", stringData={"ca.crt": bundle, "crl.pem": lists}))
        site.append(secure(to("app"), name=f"n{n}", fqdn=f"n{n}.example.com", tls=tls))
    with HttpServer("app") as server, bare_envoy(server.port, contexts) as connect:
        bare = [admitted(connect, n, peers) for n in range(len(kinds))]
    assert {frozenset(each) for each in bare} == {frozenset(), frozenset({"good"}), frozenset(peers)}

    with Live() as live:
        live.become(live.backends("app"), site)
        warned = {each.origin.ref.name for each in authority_warnings(live.model, datetime.now(UTC))}
        wrong = {}
        for n, (kind, texts) in enumerate(kinds.items()):
            ours = admitted(lambda _: live.connect(443), n, peers)
            is_told = state(live, f"n{n}") != "valid" or f"n{n}" in warned
            if bare[n] and ours != bare[n]:
                wrong[kind] = f"admits {ours}, not {bare[n]}"
            elif "revoked" in ours and "X509 CRL" in "".join(texts):
                wrong[kind] = "admits a revoked client"
            elif is_told == bool(ours) and not (ours and kind.startswith(("damaged", "beside not yet"))):
                wrong[kind] = f"admits {ours}, and is{'' if is_told else ' not'} told"
    assert wrong == {}
