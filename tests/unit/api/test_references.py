"""Ordering, `check` and the webhook know a reference only if its field is marked with `RefersTo`."""

import re
import typing

import msgspec

from isoline.api.decode import decode
from isoline.api.kinds import READ_KINDS
from isoline.api.references import Role, references
from isoline.api.schema.declarations import Record, RefersTo
from isoline.api.schema.reading import marks_of
from isoline.identity import format_field
from tests.support.documents import route, rule
from tests.support.policies import policy

LIKE_A_REFERENCE = re.compile(r"(?i:secret|configmap|service)(Name)?s?$|^name$|Refs?$")

NOT_REFERENCES = {
    "PerHeader.name",
    "SentHeader.name",
    "PolicyException.name",  # The policy neither needs nor uses that object.
    # Names of headers, cookies, parameters, ports and parts of the object itself.
    *("BackendPort.name", "EndpointPort.name", "ServiceBackendPort.name", "ServicePort.name"),
    *("CookieRewritePolicy.name", "HeaderCondition.name", "HeaderValue.name", "QueryCondition.name"),
    *("GRPCHeaderMatch.name", "HTTPHeader.name", "HTTPHeaderMatch.name", "HTTPQueryParamMatch.name"),
    *(
        "AddedHeader.name",
        "Attribute.name",
        "BundleMeta.name",
        "CookieConfig.name",
        "HeaderConfig.name",
        "TracingConfig.serviceName",
    ),
    *("GRPCRouteRule.name", "HTTPRouteRule.name", "L4RouteRule.name", "Listener.name"),
    *("JWTProvider.name", "ObjectMeta.name", "TracingPolicy.serviceName", "TracingTag.name"),
    # gRPC services.
    *("GRPCHealthCheck.service", "GRPCMethodMatch.service", "TranscodingPolicy.services"),
    # Secrets that isoline does not read for the object that names them.
    *("Delegation.secretName", "ImagePolicy.pullSecrets"),
}


def string_fields(record):
    """Each field at any depth that holds strings, as its record's name, its key and its marks."""
    for field in msgspec.structs.fields(record):
        bare, marks = marks_of(field.type)
        while typing.get_origin(bare):
            bare, _ = marks_of(typing.get_args(bare)[0])
        if bare is str and field.name not in record.derived:
            yield record.__name__, field.encode_name, marks
        elif issubclass(bare, Record):
            yield from string_fields(bare)


FIELDS = [each for kind in READ_KINDS for each in string_fields(kind)]


def test_a_field_that_is_named_like_a_reference_is_marked_or_is_known_to_be_none():
    unmarked = {
        f"{record}.{key}"
        for record, key, marks in FIELDS
        if LIKE_A_REFERENCE.search(key) and not any(isinstance(each, RefersTo) for each in marks)
    }
    assert unmarked == NOT_REFERENCES


def test_marks_name_kinds_that_are_watched():
    marked = {each.kind for _, _, marks in FIELDS for each in marks if isinstance(each, RefersTo)}
    assert marked - {kind.kind for kind in READ_KINDS} == {""}


def found(document):
    return [(format_field(each.field), str(each.ref), each.role) for each in references(decode(document))]


def test_a_route_attaches_to_its_parent_and_depends_on_its_backend():
    assert found(route("team/web", rule("app"), parentRefs=[{"name": "edge", "namespace": "infra"}])) == [
        ("spec.parentRefs[0]", "Gateway/infra/edge", Role.ATTACHMENT),
        ("spec.rules[0].backendRefs[0]", "Service/team/app", Role.DEPENDENCY),
    ]


def test_a_policy_depends_on_its_secret():
    provider = {"name": "own", "localJWKS": {"secretName": "keys", "key": "jwks"}}
    assert found(policy(jwtProviders=[provider])) == [
        ("spec.jwtProviders[0].localJWKS.secretName", "Secret/default/keys", Role.DEPENDENCY)
    ]
