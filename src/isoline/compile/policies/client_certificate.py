"""What a rule asks of the client's certificate."""

from collections.abc import Iterator

from msgspec.structs import asdict

from isoline.api.isoline.client_certificate import ClientCertificatePolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.findings import PolicyError
from isoline.compile.policies.base import INVALID, Context, PolicyCompiler
from isoline.compile.policies.credentials import own_header
from isoline.compile.regexes import regex_error
from isoline.model.policies.client_certificate import ClientCertificate
from isoline.model.record import Origin


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[ClientCertificate]:
    if policy := spec.client_certificate_policy:
        yield client_certificate(origin.at("clientCertificatePolicy"), policy)


def client_certificate(origin: Origin, policy: ClientCertificatePolicy) -> ClientCertificate:
    if policy.subject_pattern and (error := regex_error(policy.subject_pattern)):
        raise PolicyError(origin.at("subjectPattern"), INVALID, error)
    named = ((part, name) for part, name in asdict(policy.headers).items() if name)
    headers = sorted((own_header(origin.at("headers", part), name), part) for part, name in named)
    return ClientCertificate(policy.optional, policy.subject_pattern, policy.redirect_url, tuple(headers))


COMPILER = PolicyCompiler(_compile, convert=None)
