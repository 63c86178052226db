"""Allow and deny lists of client addresses."""

from envoy.extensions.filters.http.rbac.v3.rbac_pb2 import RBAC, RBACPerRoute
from google.protobuf.message import Message

from isoline.model.policies.address_filter import AddressFilter, Network
from isoline.model.rules import Rule
from isoline.render.filters.base import HttpFilter
from isoline.render.protos import Fields


def _for_rule(rule: Rule) -> Message | None:
    if not (filters := rule.policies.of(AddressFilter)):
        return None
    everyone_who_passes = {"and_ids": {"ids": [_passes(each) for each in filters]}}
    policy = {"permissions": [{"any": True}], "principals": [everyone_who_passes]}
    settings: Message = RBACPerRoute(rbac={"rules": {"action": "ALLOW", "policies": {"addresses": policy}}})
    return settings


def _passes(address_filter: AddressFilter) -> Fields:
    listed = {"or_ids": {"ids": [_within(network) for network in address_filter.networks]}}
    return listed if address_filter.allow else {"not_id": listed}


def _within(network: Network) -> Fields:
    cidr = {"address_prefix": network.address, "prefix_len": {"value": network.prefix_length}}
    return {"direct_remote_ip" if network.peer else "remote_ip": cidr}


FILTERS = (HttpFilter("addresses", RBAC(), _for_rule),)
