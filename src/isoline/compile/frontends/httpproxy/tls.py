"""`virtualhost.tls`. Any error raises PolicyError, and then the host has no TLS at all."""

from collections.abc import Callable

from msgspec.structs import asdict

from isoline.api.contour import httpproxy as api
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.resolve.certificate_delegations import NOT_DELEGATED, secret_ref
from isoline.compile.resolve.resolvers import Resolvers
from isoline.identity import Ref
from isoline.model.gateways import ClientValidation, Termination, TLSVersions
from isoline.model.record import Origin
from isoline.model.reports import Finding

_INVALID = "TLSError/TLSConfigNotValid"
_INCOMPATIBLE = "TLSError/TLSIncompatibleFeatures"
_BAD_VALIDATION = "TLSError/ClientValidationInvalid"


def termination(
    origin: Origin, host: api.VirtualHost, resolvers: Resolvers, findings: Findings
) -> Termination | None:
    """None for passthrough."""
    tls = host.tls
    assert tls
    if bool(tls.secret_name.strip()) == tls.passthrough:
        raise PolicyError(origin, _INVALID, "must have exactly one of secretName and passthrough")
    if tls.passthrough:
        message = "cannot be combined with passthrough"
        if tls.client_validation:
            raise PolicyError(origin.at("clientValidation"), _INCOMPATIBLE, message)
        if tls.enable_fallback_certificate:
            findings.fail(origin.at("enableFallbackCertificate"), _INCOMPATIBLE, message)
        return None
    ref = secret_ref(origin, tls.secret_name)
    if isinstance(found := resolvers.secrets.key_pair(origin.at("secretName"), ref), Finding):
        raise PolicyError.of(found, f"TLSError/{found.reason}")
    if tls.enable_fallback_certificate:
        _check_fallback(origin.at("enableFallbackCertificate"), host, tls, resolvers)
    asked = tls.client_validation
    validation = _validation(origin.at("clientValidation"), asked, resolvers) if asked else None
    return Termination((ref,), validation, _versions(origin, tls, findings))


def _versions(origin: Origin, tls: api.TLS, findings: Findings) -> TLSVersions:
    def version(key: str, text: str, default: str) -> str:
        if text not in ("", "1.2", "1.3"):
            findings.warn(origin.at(key), IGNORED_FIELD, f"must be 1.2 or 1.3; using {default}")
            return default
        return text or default

    defaults = TLSVersions()
    minimum = version("minimumProtocolVersion", tls.minimum_protocol_version, defaults.minimum)
    maximum = version("maximumProtocolVersion", tls.maximum_protocol_version, defaults.maximum)
    if minimum > maximum:
        raise PolicyError(origin.at("maximumProtocolVersion"), _INVALID, "is below the minimum version")
    return TLSVersions(minimum, maximum)


def _check_fallback(origin: Origin, host: api.VirtualHost, tls: api.TLS, resolvers: Resolvers) -> None:
    if tls.client_validation or host.authorization or host.jwt_providers:
        message = "cannot be combined with clientValidation, authorization or jwtProviders"
        raise PolicyError(origin, _INCOMPATIBLE, message)
    if (ref := resolvers.settings.fallback_certificate) is None:
        message = "needs tls.fallback-certificate in the configuration file"
        raise PolicyError(origin, "TLSError/FallbackNotPresent", message)
    if isinstance(found := resolvers.secrets.key_pair(origin, ref), Finding):
        reason = "FallbackNotDelegated" if found.reason == NOT_DELEGATED else "FallbackNotValid"
        raise PolicyError.of(found, f"TLSError/{reason}")


def _validation(origin: Origin, spec: api.ClientValidation, resolvers: Resolvers) -> ClientValidation:
    authorities = revocations = b""
    if spec.ca_secret:
        authorities = _pem(origin.at("caSecret"), spec.ca_secret, resolvers.secrets.authorities)
    elif spec.crl_secret or not spec.skip_client_cert_validation:
        message = "is required with crlSecret, and without skipClientCertValidation"
        raise PolicyError(origin.at("caSecret"), _BAD_VALIDATION, message)
    if spec.crl_secret:
        revocations = _pem(origin.at("crlSecret"), spec.crl_secret, resolvers.secrets.revocations)
    details = spec.forward_client_certificate
    forwarded = tuple(name for name, wanted in asdict(details).items() if wanted) if details else None
    return ClientValidation(
        authorities,
        required=True,
        optional=spec.optional_client_certificate or not authorities,
        any_certificate=spec.skip_client_cert_validation,
        revocations=revocations,
        revokes_leaf_only=spec.crl_only_verify_leaf_cert,
        forwarded=forwarded,
    )


def _pem(origin: Origin, secret: str, read: Callable[[Origin, Ref], bytes | Finding]) -> bytes:
    if isinstance(found := read(origin, secret_ref(origin, secret)), Finding):
        reason = f"TLSError/{NOT_DELEGATED}" if found.reason == NOT_DELEGATED else _BAD_VALIDATION
        raise PolicyError.of(found, reason)
    return found
