"""auth-tls-secret and the annotations that go with it. They cover the whole host.

As in nginx, the handshake takes any certificate, and each request is then refused or let in.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.kubernetes.core import Secret
from isoline.compile.default_gateway.attachment import HostClaim
from isoline.compile.findings import PolicyError
from isoline.compile.frontends.ingress_nginx.annotations import UNSUPPORTED, Annotations
from isoline.compile.frontends.ingress_nginx.locations import Location, Source, Spec
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.compile.frontends.ingress_nginx.specs import named_object, read_spec
from isoline.compile.frontends.ingress_nginx.streams import keeps_passthrough
from isoline.compile.merge.layers import ACME_CHALLENGES
from isoline.compile.policies.base import INVALID
from isoline.compile.policies.client_certificate import client_certificate
from isoline.model.gateways import ClientValidation
from isoline.model.policies.base import Policies
from isoline.model.record import Origin
from isoline.model.reports import Finding

_SECRET, _MODE, _DEPTH = "auth-tls-secret", "auth-tls-verify-client", "auth-tls-verify-depth"
_PAGE, _SUBJECT = "auth-tls-error-page", "auth-tls-match-cn"
_PASS_ON = "auth-tls-pass-certificate-to-upstream"
_REVOCATIONS = "ca.crl"
_DEEPEST = 100
_HEADERS = {
    "verification": "ssl-client-verify",
    "subject": "ssl-client-subject-dn",
    "issuer": "ssl-client-issuer-dn",
}


def certificate_check(source: Source, server: Server) -> Iterator[Spec]:
    names = _SECRET, _MODE, _DEPTH, _PAGE, _SUBJECT, _PASS_ON
    source.annotations.accept(*names)
    if (owner := _owner(source, server)) is None:
        for name in names:
            source.annotations.ignore(name, f"{_SECRET} is not set")
        return
    own = source.of_namespace(server, _SECRET)
    if own and own is not owner and _demands(source, own) not in (None, _demands(source, owner)):
        message = f"cannot hold on {server.hostname}, where the older {owner.ref} checks clients otherwise"
        raise PolicyError(own.origin(_SECRET), UNSUPPORTED, message)
    if _SECRET in source.annotations and any(
        source.annotations.text(each) != owner.text(each) for each in names
    ):
        source.annotations.ignore(_SECRET, f"{owner.ref} is older, and decides for the host")
    subject, page = owner.text(_SUBJECT), owner.text(_PAGE)
    policy = {
        "optional": (is_optional := _mode(owner) != "on" and not subject),
        "headers": _HEADERS | ({"certificate": "ssl-client-cert"} if owner.boolean(_PASS_ON) else {}),
    }
    if subject:
        policy["subjectPattern"] = f".*(?:{subject}).*"
    if page and not is_optional and page.startswith(("http://", "https://")):
        policy["redirectURL"] = page
    elif page and not is_optional:
        owner.warn(_PAGE, "is not a URL, so clients get 400")
    origin = owner.origin(_SECRET)
    yield Spec(origin, read_spec(origin, clientCertificatePolicy=policy))


def sparing_challenges(source: Source, server: Server, location: Location) -> Iterator[Location]:
    """A certificate authority asks over plain HTTP."""
    if _owner(source, server) and location.path.startswith(ACME_CHALLENGES):
        checks = tuple(each for each in location.specs if each.spec.client_certificate_policy)
        specs = tuple(each for each in location.specs if each not in checks)
        location = replace(location, specs=specs, spared=location.spared + checks)
    yield location


def with_client_validation(source: Source, server: Server, claim: HostClaim) -> HostClaim:
    """Over TLS even a redirect or a challenge gets the check, since the handshake keeps nobody out."""
    if (owner := _owner(source, server)) is None:
        return claim
    (spec,) = certificate_check(source, server)
    assert spec.spec.client_certificate_policy
    check = client_certificate(spec.origin, spec.spec.client_certificate_policy)
    secure = tuple(
        rule if check in rule.policies else replace(rule, policies=Policies((check, *rule.policies)))
        for rule in claim.secure
    )
    if _mode(owner) == "off" and check.optional:
        return replace(claim, secure=secure)
    validation = _validation(source, owner)
    termination = claim.termination and replace(claim.termination, client_validation=validation)
    # The default certificate's chain may verify clients by another authority.
    return replace(claim, secure=secure, termination=termination, fallback=False)


def _owner(source: Source, server: Server) -> Annotations | None:
    """nginx never saw the connections that it passed through, so no newcomer's check applied to them."""
    owner = source.host_wide(server, _SECRET)
    return source.of_namespace(server, _SECRET) if owner and keeps_passthrough(source, server) else owner


def _demands(source: Source, owner: Annotations) -> tuple[str, str, ClientValidation] | None:
    """By content, since each namespace has its own copy of an authority."""
    mode, subject = _mode(owner), owner.text(_SUBJECT)
    return (mode, subject, _validation(source, owner)) if mode != "off" or subject else None


def _mode(owner: Annotations) -> str:
    return mode if (mode := owner.text(_MODE)) in ("off", "optional", "optional_no_ca") else "on"


def _validation(source: Source, owner: Annotations) -> ClientValidation:
    ref, secrets = named_object(source, owner, _SECRET, Secret.kind), source.inputs.resolvers.secrets
    secret, origin = source.inputs.objects.of(Secret).get(ref), owner.origin(_SECRET)
    authorities = _pem(origin, secrets.authorities(Origin(ref), ref))
    has_list = secret and _REVOCATIONS in secret.data
    revocations = _pem(origin, secrets.revocations(Origin(ref), ref, _REVOCATIONS)) if has_list else b""
    is_optional = _mode(owner) == "optional"  # A wrong certificate must then fail, and a missing one pass.
    return ClientValidation(
        authorities,
        required=is_optional,
        optional=is_optional,
        revocations=revocations,
        intermediates=min(max(owner.integer(_DEPTH), 1), _DEEPEST),
    )


def _pem(origin: Origin, found: bytes | Finding) -> bytes:
    if isinstance(found, Finding):
        raise PolicyError.of(replace(found, origin=origin), INVALID)
    return found
