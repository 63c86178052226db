"""Which certificate a host gets. One that is missing or for another name gives way to the default."""

from collections.abc import Iterator, Mapping

from isoline.api.kubernetes.core import Secret
from isoline.api.kubernetes.ingress import Ingress
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.ingress_nginx.annotations import IGNORED
from isoline.compile.resolve.certificates import Certificates, Unusable
from isoline.identity import Ref
from isoline.model.gateways import SELF_SIGNED
from isoline.model.record import Origin
from isoline.model.reports import Finding, Severity


def default_certificate(inputs: Inputs) -> Ref:
    ref = inputs.settings.ingress_nginx.default_certificate
    return ref if ref and not inputs.certificates.server_error(ref) else SELF_SIGNED


def certificate_for(hostname: str, ingress: Ingress, certificates: Certificates) -> Ref | None:
    """A host that no entry lists takes the first certificate that covers it."""
    entries = [each for each in ingress.spec.tls if hostname in each.hosts][:1] or ingress.spec.tls
    secrets = (Ref(Secret.kind, ingress.ref.namespace, each.secret_name) for each in entries)
    return next((each for each in secrets if each.name and covers(each, hostname, certificates)), None)


def covers(secret: Ref, hostname: str, certificates: Certificates) -> bool:
    names = certificates.server_names(secret)
    if isinstance(names, Unusable):
        return False
    return names is None or hostname in names or f"*.{hostname.partition('.')[2]}" in names


def certificate_findings(ingress: Ingress, served: Mapping[str, Ref], inputs: Inputs) -> Iterator[Finding]:
    """`served` has the certificate that each of the Ingress's hosts gets."""
    for position, entry in enumerate(ingress.spec.tls):
        secret = Ref(Secret.kind, ingress.ref.namespace, entry.secret_name)
        others = {name: served[name] for name in entry.hosts if served.get(name, secret) != secret}
        for hostname, other in list(others.items())[:1]:
            names = inputs.certificates.server_names(secret) if secret.name else None
            missing = names.missing if isinstance(names, Unusable) else None
            if isinstance(names, Unusable):
                why = names.message
            elif not secret.name:
                why = "names no Secret, and ingressNginx.defaultCertificate no usable one"
            elif not covers(secret, hostname, inputs.certificates):
                why = f"{secret} is not valid for this host"
            else:
                why = "an older Ingress or an earlier entry decides"
            if secret.name or other == SELF_SIGNED:
                instead = "a self-signed certificate" if other == SELF_SIGNED else other
                origin = Origin(ingress.ref, ("spec", "tls", position, "secretName"))
                message = f"{why}, so {hostname} gets {instead}"
                reason = "SecretNotValid" if isinstance(names, Unusable) else IGNORED
                yield Finding(origin, reason, message, missing, Severity.WARNING)
