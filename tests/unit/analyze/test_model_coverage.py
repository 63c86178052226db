"""`diff` takes some records apart, so a field that it did not know would change unnoticed."""

import pytest

from isoline.model import gateways, rules, upstreams
from isoline.model.matching import matches

KNOWN = {
    matches.Match: "path_kind path method headers query grpc_only one_label_of under also",
    matches.ValueMatch: "name kind value ignore_case negated absent_is_empty",
    gateways.Host: "rules listener falls_through tls chains verifies_clients conflicts before_protected"
    " response_headers copies",
    gateways.Stream: "origin shares idle_timeout listener address_filters applied",
    gateways.Termination: "certificates client_validation versions",
    rules.Backend: "upstream weight request_headers response_headers host cookies",
    rules.Forward: "backends host path mirrors timeout try_timeout retry session handling",
    rules.Handling: "websockets idle_timeout host_from_header hash_keys internal_redirects"
    " has_default_timeout has_default_retry_on",
    rules.Redirect: "status scheme host port path as_requested drops_query drops_final_slash url",
    rules.Respond: "status body closed services kind",
    rules.Rule: "origin match action rank name request_headers response_headers up_to"
    " policies edge_features within delegates leads_to_protected applied redirect",
    upstreams.Upstream: "service port protocol tls retry_budget address blend fixed_name tuning same_zone",
}


@pytest.mark.parametrize("record", KNOWN, ids=lambda record: record.__name__)
def test_the_analysis_knows_every_field(record):
    unknown = set(record.__struct_fields__) - set(KNOWN[record].split())
    assert not unknown, "teach isoline.analyze what these do (features.py, fates.py), then list them here"
