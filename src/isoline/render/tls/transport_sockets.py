"""TLS in both directions, and the secrets that it uses."""

from collections.abc import Iterable

from envoy.extensions.transport_sockets.quic.v3.quic_transport_pb2 import QuicDownstreamTransport
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import DownstreamTlsContext, UpstreamTlsContext
from google.protobuf.json_format import MessageToDict
from xds.type.v3.typed_struct_pb2 import TypedStruct

from isoline.identity import Ref
from isoline.model.certificates import x509
from isoline.model.gateways import ClientValidation, KeyPair, Termination, TLSVersions
from isoline.model.matching.hostnames import is_address
from isoline.model.upstreams import Protocol, UpstreamTLS
from isoline.render.names import secret_name
from isoline.render.output import Kind, Resource, resource, sharing
from isoline.render.protos import ADS, Fields, extension, serialize
from isoline.render.settings import RenderSettings, TlsSettings

TLS_SOCKET = "envoy.transport_sockets.tls"
_EXTENSIONS = "type.googleapis.com/envoy.extensions.transport_sockets.tls"
_ALPN = {Protocol.HTTP1: ["http/1.1"], Protocol.HTTP2: ["h2"]}
# Envoy's defaults, followed by those that it leaves out though common peers need them.
_CURVES = ("X25519MLKEM768", "X25519", "P-256", "P-384", "P-521")
_SIGNATURES = (
    *("ecdsa_secp256r1_sha256", "rsa_pss_rsae_sha256", "rsa_pkcs1_sha256"),
    *("ecdsa_secp384r1_sha384", "rsa_pss_rsae_sha384", "rsa_pkcs1_sha384"),
    *("rsa_pss_rsae_sha512", "rsa_pkcs1_sha512", "ecdsa_secp521r1_sha512", "ed25519", "rsa_pkcs1_sha1"),
)
_MAX_AUTHORITY_NAMES = 30_000
"""Bytes. Java refuses a handshake message of more than 32 KiB, and TLS has no room for more than 64."""


def secret(name: str, pair: KeyPair) -> Resource:
    chain, key = {"inline_bytes": pair.chain}, {"inline_bytes": pair.key}
    certificate = {"certificate_chain": chain, "private_key": key}
    body = serialize(Secret(name=name, tls_certificate=certificate))
    return sharing(resource(Kind.SECRET, name, body), pair.chain, pair.key)


def downstream_socket(termination: Termination, http: bool, settings: RenderSettings) -> Fields:
    alpn = [*settings.http.versions] if http else []
    common = _common(termination.certificates, alpn, settings.tls, termination.versions)
    fields: Fields = {"common_tls_context": common}
    if validation := termination.client_validation:
        common["validation_context"] = _client_validation(validation)
        fields["require_client_certificate"] = {"value": validation.required and not validation.optional}
        # On a resumed session, Envoy neither verifies the certificate nor remembers that it did.
        fields["disable_stateless_session_resumption"] = fields["disable_stateful_session_resumption"] = True
        common["tls_params"]["signature_algorithms"] = _SIGNATURES
        if _has_too_many_names(validation.authorities):
            return extension(TLS_SOCKET, _naming_no_authorities(DownstreamTlsContext(**fields)))
    return extension(TLS_SOCKET, DownstreamTlsContext(**fields))


def quic_socket(secrets: Iterable[str]) -> Fields:
    common = {"tls_certificate_sds_secret_configs": [{"name": each, "sds_config": ADS} for each in secrets]}
    transport = QuicDownstreamTransport(
        downstream_tls_context={"common_tls_context": common},
        enable_early_data={"value": False},  # Anybody who sees such a request can send it again.
    )
    return extension("envoy.transport_sockets.quic", transport)


def _has_too_many_names(authorities: bytes) -> bool:
    if len(authorities) <= _MAX_AUTHORITY_NAMES:
        return False
    sizes = {each.subject: each.subject_size + 6 for each in x509.certificates(authorities)}
    return sum(sizes.values()) > _MAX_AUTHORITY_NAMES


def _naming_no_authorities(context: DownstreamTlsContext) -> TypedStruct:
    """Stops Envoy from sending clients its list of CAs. Our protobuf package lacks the field."""
    fields = MessageToDict(context, preserving_proto_field_name=True)
    fields["common_tls_context"]["validation_context"]["suppress_client_ca_list"] = True
    typed = TypedStruct(type_url=f"{_EXTENSIONS}.v3.DownstreamTlsContext")
    typed.value.update(fields)
    return typed


def forwarded_certificate(forwarded: tuple[str, ...] | None) -> Fields:
    """Connection manager fields that set X-Forwarded-Client-Cert. By default Envoy removes that header."""
    if forwarded is None:
        return {}
    details = {name: {"value": True} if name == "subject" else True for name in forwarded}
    return {"forward_client_cert_details": "SANITIZE_SET", "set_current_client_cert_details": details}


def _client_validation(validation: ClientValidation) -> Fields:
    verifies = validation.required and not validation.any_certificate
    context: Fields = {"trust_chain_verification": "VERIFY_TRUST_CHAIN" if verifies else "ACCEPT_UNTRUSTED"}
    if validation.authorities:
        context["trusted_ca"] = {"inline_bytes": validation.authorities}
    if validation.intermediates is not None:
        context["max_verify_depth"] = {"value": validation.intermediates + 1}  # Envoy counts the authority.
    if validation.revocations:
        context["crl"] = {"inline_bytes": validation.revocations}
        context["only_verify_leaf_cert_crl"] = validation.revokes_leaf_only
    return context


def upstream_socket(tls: UpstreamTLS, protocol: Protocol, settings: RenderSettings) -> Fields:
    alpn = [*tls.alpn] or _ALPN.get(protocol, [])
    certificates = [tls.client_certificate] if tls.client_certificate else []
    common = _common(certificates, alpn, settings.upstream.tls, TLSVersions())
    common["tls_params"]["signature_algorithms"] = _SIGNATURES
    if tls.verified:
        common["validation_context"] = _server_validation(tls, settings.system_authorities)
    # Over TLS 1.2, IIS and Apache ask for a client's certificate only once they have seen the path.
    renegotiates = bool(tls.client_certificate) and protocol is Protocol.HTTP1
    context = UpstreamTlsContext(
        common_tls_context=common, sni=tls.server_name, allow_renegotiation=renegotiates
    )
    return extension(TLS_SOCKET, context)


def _server_validation(tls: UpstreamTLS, system_authorities: str) -> Fields:
    names = [*((_kind_of(name, tls), name) for name in tls.dns_names), *(("URI", uri) for uri in tls.uris)]
    trusted = {"inline_bytes": tls.authorities} if tls.authorities else {"filename": system_authorities}
    matchers = [{"san_type": kind, "matcher": _name_matcher(kind, name)} for kind, name in names]
    return {"trusted_ca": trusted, "match_typed_subject_alt_names": matchers}


def _kind_of(name: str, tls: UpstreamTLS) -> str:
    """A public authority never writes an address as a DNS name."""
    return "DNS" if tls.authorities or not is_address(name) else "IP_ADDRESS"


def _name_matcher(kind: str, name: str) -> Fields:
    return {"suffix": name[1:]} if kind == "DNS" and name.startswith("*.") else {"exact": name}


def _common(certificates: Iterable[Ref], alpn: list[str], allowed: TlsSettings, asked: TLSVersions) -> Fields:
    minimum = min(max(allowed.minimum, asked.minimum), allowed.maximum)
    maximum = max(min(allowed.maximum, asked.maximum), minimum)
    configured = (name for group in allowed.ciphers for name in group.strip("[] ").split("|"))
    return {
        "tls_params": {
            "tls_minimum_protocol_version": f"TLSv{minimum.replace('.', '_')}",
            "tls_maximum_protocol_version": f"TLSv{maximum.replace('.', '_')}",
            "cipher_suites": [each for each in configured if each in asked.ciphers] or allowed.ciphers,
            "ecdh_curves": allowed.curves or _CURVES,
        },
        "alpn_protocols": alpn,
        "tls_certificate_sds_secret_configs": [
            {"name": secret_name(ref), "sds_config": ADS} for ref in certificates
        ],
    }
