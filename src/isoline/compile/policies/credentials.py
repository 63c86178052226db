"""API keys and passwords, from Secrets.

An entry that cannot be used keeps out its own client, and no other. Messages never quote what a line holds.
"""

import re
from collections.abc import Iterator, Mapping

from isoline.api.isoline.credentials import APIKeyPolicy, BasicAuthPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.kubernetes.core import Secret
from isoline.compile.findings import PolicyError, blockers
from isoline.compile.policies.address_filter import client_networks
from isoline.compile.policies.base import INVALID, Context, PolicyCompiler
from isoline.compile.resolve.certificate_delegations import INVALID as BAD_SECRET
from isoline.identity import Ref
from isoline.model.policies.credentials import Clients, Credentials
from isoline.model.record import Origin
from isoline.model.vouched_headers import PROXY_HEADERS, PROXY_PREFIXES, hyphenated

_PASSWORD_FILE = "auth"
_HIGHEST_COST = 14
"""A bcrypt hash of this cost takes about a second, for which other teams' logins wait."""
_HASH = re.compile(
    r"\$2[aby]\$(?P<cost>0[4-9]|[1-3][0-9])\$[./A-Za-z0-9]{53}"
    r"|\$apr1\$[!-#%-~]{0,8}\$[./A-Za-z0-9]{22}"
    r"|\{SHA\}[A-Za-z0-9+/]{27}="
)
_KEY = re.compile(rb"[ -~]{1,4096}")
_LONGEST_NAME = 253


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[Credentials]:
    if spec.api_key_policy:
        yield _api_keys(origin.at("apiKeyPolicy"), spec.api_key_policy, context)
    if spec.basic_auth_policy:
        yield _passwords(origin.at("basicAuthPolicy"), spec.basic_auth_policy, context)


def _api_keys(origin: Origin, policy: APIKeyPolicy, context: Context) -> Credentials:
    header = own_header(origin.at("header"), policy.header)
    name_header = _name_header(origin.at("clientHeader"), policy.client_header, header)
    here, faults = origin.at("secretName"), list[str]()
    secret = own_secret(here, policy.secret_name, context)
    clients = _usable(here, secret.ref, _keys(secret.data, faults), faults, "API key", context)
    return Credentials(secret.ref, clients, header, None, name_header, policy.forward_key, str(origin.ref))


def _passwords(origin: Origin, policy: BasicAuthPolicy, context: Context) -> Credentials:
    header = "authorization"
    name_header = _name_header(origin.at("userHeader"), policy.user_header, header)
    here, faults = origin.at("secretName"), list[str]()
    secret = own_secret(here, policy.secret_name, context)
    if policy.entry_per_user:
        entries = sorted(secret.data.items())
        file = b"\n".join(b"%s:%s" % (user.encode(), b"".join(hashed.split())) for user, hashed in entries)
    elif _PASSWORD_FILE in secret.data:
        file = secret.data[_PASSWORD_FILE]
    else:
        raise PolicyError(here, BAD_SECRET, f"{secret.ref} has no {_PASSWORD_FILE}")
    users = _usable(here, secret.ref, _users(file, faults), faults, "user", context)
    forward, owner = policy.forward_password, str(origin.ref)
    exempt = client_networks(origin.at("exemptClients"), policy.exempt_clients)
    return Credentials(secret.ref, users, header, policy.realm, name_header, forward, owner, exempt)


def own_header(origin: Origin, name: str) -> str:
    """The name of a request header that a check may remove or set."""
    # With gRPC's content type, Envoy would give a check's refusal the status 200.
    if (usual := hyphenated(name)) in (*PROXY_HEADERS, "content-type") or usual.startswith(PROXY_PREFIXES):
        raise PolicyError(origin, INVALID, "is a name that the proxy keeps for itself")
    return name.lower()


def _name_header(origin: Origin, name: str | None, credential: str) -> str | None:
    if name and hyphenated(name) == hyphenated(credential):
        raise PolicyError(origin, INVALID, f"cannot be {credential}, which carries the credential")
    return name and own_header(origin, name)


def own_secret(origin: Origin, name: str, context: Context) -> Secret:
    ref = Ref(Secret.kind, origin.ref.namespace, name)
    if (secret := context.objects.of(Secret).get(ref)) is None:
        raise PolicyError(origin, BAD_SECRET, f"{ref} does not exist", ref)
    if errors := blockers(secret):
        raise PolicyError(origin, BAD_SECRET, f"{ref} is invalid: {errors[0]}")
    return secret


def _usable(
    origin: Origin, secret: Ref, entries: Mapping[str, str], faults: list[str], what: str, context: Context
) -> Clients:
    fault = f": {faults[0]}{f' (and {len(faults) - 1} more)' * (len(faults) > 1)}" if faults else ""
    if not entries:
        raise PolicyError(origin, BAD_SECRET, f"{secret} has no usable {what}{fault}")
    if faults:
        context.findings.warn(origin, BAD_SECRET, f"a part of {secret} is ignored{fault}")
    return Clients.of(entries)


def _keys(data: Mapping[str, bytes], faults: list[str]) -> dict[str, str]:
    """Each key, with its client."""
    clients: dict[str, str] = {}
    ambiguous = set()
    for client, text in sorted(data.items()):
        if not _is_name(client):
            faults.append("an entry's name is too long, or not printable")
            continue
        if not (keys := [*filter(None, map(bytes.strip, text.splitlines()))]):
            faults.append(f"{client} has no key")
        for key in keys:
            if not _KEY.fullmatch(key):
                faults.append(f"{client} has a key that is not up to 4096 characters of printable ASCII")
            elif (first := clients.setdefault(key.decode(), client)) != client:
                faults.append(f"{first} and {client} have the same key")
                ambiguous.add(key.decode())
    return {key: client for key, client in clients.items() if key not in ambiguous}


def _users(file: bytes, faults: list[str]) -> dict[str, str]:
    """Each user of an htpasswd file, with a hash. As in Apache and nginx, a user's first line counts."""
    hashes: dict[str, str] = {}
    seen = set()
    for number, line in enumerate(map(bytes.strip, file.splitlines()), 1):
        if not line or line.startswith(b"#"):
            continue
        user, hashed, *_ = *line.decode(errors="surrogateescape").split(":", 2), ""
        if not _is_name(user):
            faults.append(f"line {number} has no usable name")
        elif user in seen:
            faults.append(f"line {number} repeats a user")
        elif not (known := _HASH.fullmatch(hashed)):
            faults.append(f"line {number} has no bcrypt, apr1 or SHA-1 hash")
        elif int(known["cost"] or 0) > _HIGHEST_COST:
            faults.append(f"line {number} has a bcrypt cost above {_HIGHEST_COST}")
        else:
            hashes[user] = hashed
        seen.add(user)
    return hashes


def _is_name(text: str) -> bool:
    """Whether a header can carry it."""
    return 0 < len(text) <= _LONGEST_NAME and text.isprintable() and text == text.strip()


COMPILER = PolicyCompiler(_compile, convert=None)
