"""Connections that are passed on whole: `ssl-passthrough`, and the ConfigMaps of TCP and UDP services."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.kubernetes.core import ConfigMap, Service
from isoline.api.kubernetes.ingress import Ingress, IngressPath, ServiceBackend
from isoline.compile.default_gateway.attachment import HostClaim, PortClaim
from isoline.compile.findings import Findings, PolicyError
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.ingress_nginx.access import address_lists, has_authentication, rate_limits
from isoline.compile.frontends.ingress_nginx.annotations import UNSUPPORTED, Annotations
from isoline.compile.frontends.ingress_nginx.config_map import entries_of
from isoline.compile.frontends.ingress_nginx.locations import Source
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.compile.policies.base import INVALID
from isoline.identity import Ref
from isoline.model.gateways import PortKey, Stream, Transport
from isoline.model.matching.hostnames import is_wildcard
from isoline.model.policies.address_filter import AddressFilter
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.rules import Forward
from isoline.model.upstreams import Protocol, Share, Upstream

_PASSTHROUGH = "ssl-passthrough"
_SERVICE = re.compile(r"([^/:]+)/([^/:]+):([^:]+)(?::(PROXY)?(?::(PROXY)?)?)?", re.IGNORECASE)


def with_passthrough(source: Source, server: Server, claim: HostClaim) -> HostClaim:
    own, inputs = source.annotations, source.inputs
    own.accept(_PASSTHROUGH)
    if (found_root := _passed_root(source, server)) is None:
        return claim
    owner, service = found_root
    origin = owner.origin(_PASSTHROUGH)
    if other := server.passthrough_obstacle:
        if not own.boolean(_PASSTHROUGH):
            return claim
        # Ending TLS here instead would skip whatever the backend checks in its handshake.
        why = (
            "has a protection" if other.namespace == owner.ref.namespace else "is older, in another namespace"
        )
        message = f"cannot take {server.hostname} from {other}, which {why}"
        raise PolicyError(own.origin(_PASSTHROUGH), UNSUPPORTED, message)
    if owner is not own:
        return replace(claim, termination=None, wants_tls=False)
    if any(rate_limits(source)):
        raise PolicyError(origin, UNSUPPORTED, "would take connections past the Ingress's rate limit")
    forwards = [rule for rule in claim.secure if isinstance(rule.action, Forward)]
    controls = {one for rule in forwards for one in rule.access_controls}
    if not forwards and (any(address_lists(source)) or has_authentication(source)):
        raise PolicyError(origin, UNSUPPORTED, "cannot keep the protections of paths that reach no backend")
    filters = sorted((each for each in controls if isinstance(each, AddressFilter)), key=repr)
    if len(filters) < len(controls) or (claim.termination and claim.termination.client_validation):
        raise PolicyError(origin, UNSUPPORTED, "would take connections past the Ingress's authentication")
    ref, port = Ref(Service.kind, own.ref.namespace, service.name), service.port.name or service.port.number
    found = _upstream(inputs, origin, ref, port, Protocol.TCP)  # The path has reported any error.
    shares = () if isinstance(found, Finding) else (Share(found),)
    stream = Stream(origin, shares, address_filters=tuple(filters))
    return replace(claim, termination=None, secure=(), stream=stream)


def keeps_passthrough(source: Source, server: Server) -> bool:
    """Whether the host's TLS connections go to a backend of this namespace."""
    found = None if server.passthrough_obstacle else _passed_root(source, server)
    return found is not None and found[0].ref.namespace == source.ingress.ref.namespace


def _passed_root(source: Source, server: Server) -> tuple[Annotations, ServiceBackend] | None:
    owner, inputs = source.host_wide(server, _PASSTHROUGH), source.inputs
    if not (owner and owner.boolean(_PASSTHROUGH) and inputs.settings.ingress_nginx.ssl_passthrough):
        return None
    root = _root(inputs.objects.of(Ingress).get(owner.ref), server.hostname)
    if root is None or root.backend.service is None or is_wildcard(server.hostname):
        owner.ignore(_PASSTHROUGH, "it needs a host without a wildcard, and a path of /")
        return None
    return owner, root.backend.service


def _root(ingress: Ingress | None, hostname: str) -> IngressPath | None:
    rules = (
        each.http for each in (ingress.spec.rules if ingress else ()) if each.host == hostname and each.http
    )
    return next((path for http in rules for path in http.paths if path.path in ("", "/", None)), None)


def port_claims(inputs: Inputs, ref: Ref, transport: Transport, findings: Findings) -> Iterator[PortClaim]:
    """From a ConfigMap whose keys are ports."""
    config_map, gateway = inputs.objects.of(ConfigMap).get(ref), inputs.default_gateway
    for key, value in entries_of(config_map).items() if config_map else ():
        origin, entry = Origin(ref, ("data", key)), _SERVICE.fullmatch(value.strip())
        if not (re.fullmatch("[1-9][0-9]{0,4}", key) and int(key) < 1 << 16 and entry):
            findings.fail(origin, INVALID, "must be a port, with the value NAMESPACE/SERVICE:PORT")
            continue
        port, is_tcp = PortKey(gateway.ref, int(key), transport), transport is Transport.TCP
        if why := gateway.refuses_stream(port):
            findings.fail(origin, "PortUnavailable", why)
            continue
        namespace, name, target, decodes, encodes = entry.groups()
        number = int(target) if re.fullmatch("[0-9]{1,5}", target) else target
        found = _upstream(
            inputs, origin, Ref(Service.kind, namespace, name), number, Protocol[transport.name]
        )
        if isinstance(found, Finding):
            findings.errors.append(found)
            shares: tuple[Share, ...] = ()
        else:
            shares = (Share(found.tuned(proxy_protocol=is_tcp and bool(encodes))),)
        yield PortClaim(port, Stream(origin, shares), is_tcp and bool(decodes))


def _upstream(
    inputs: Inputs, origin: Origin, ref: Ref, port: int | str, protocol: Protocol
) -> Upstream | Finding:
    if isinstance(port, str):
        service = inputs.objects.of(Service).get(ref)
        named = [each.port for each in service.spec.ports if each.name == port] if service else [80]
        if not named:
            return Finding(origin, "BackendNotFound", f"{ref} has no port named {port}")
        port = named[0]
    target = inputs.resolvers.services.resolve(origin, ref, port, protocol)
    return replace(target, origin=origin) if isinstance(target, Finding) else target.upstream
