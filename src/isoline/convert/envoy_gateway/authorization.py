"""A SecurityPolicy's ordered rules as an address list and access rules, which have no order."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any, NamedTuple

from isoline.convert.envoy_gateway.draft import Draft
from isoline.convert.envoy_gateway.reading import Fields
from isoline.convert.manifests import Document, fields

_Network = IPv4Network | IPv6Network
_EVERYONE = [ip_network("0.0.0.0/0"), ip_network("::/0")]


class _Rule(NamedTuple):
    allows: bool
    networks: list[_Network]
    access: Document


def authorization(spec: Fields, _: Draft) -> Document:
    given = spec.child("authorization")
    by_default = _allows(given, "defaultAction", "Deny")
    rules = [_rule(each, spec) for each in given.children("rules")]
    if not any(rule.access for rule in rules):
        return _address_list(rules, by_default)
    if by_default or not all(rule.allows and set(rule.networks) == set(rules[0].networks) for rule in rules):
        message = "with methods or claims can be carried only if all allow, from the same addresses"
        raise given.error("rules", f"{message}, and the default is Deny")
    policy = {} if rules[0].networks == _EVERYONE else _address_list(rules[:1], False)
    if all(rule.access for rule in rules):
        policy["accessPolicy"] = {"allow": [rule.access for rule in rules]}
    return policy


def _allows(given: Fields, key: str, default: str) -> bool:
    if (action := given.get(key, default)) not in ("Allow", "Deny"):
        raise given.error(key, "must be Allow or Deny")
    return action == "Allow"


def _rule(given: Fields, spec: Fields) -> _Rule:
    given.raw("name")
    principal = given.child("principal")
    try:
        networks = [ip_network(each, strict=False) for each in principal.texts("clientCIDRs")]
    except ValueError:
        raise principal.error("clientCIDRs", "must be address ranges such as 192.0.2.0/24") from None
    access = fields(methods=given.child("operation").texts("methods"))
    if "jwt" in principal:
        token = principal.child("jwt")
        if token.text("provider") not in _providers(spec):
            raise token.error("provider", "must name a provider of this policy")
        claims = fields(scopes=token.texts("scopes"), claims=[*map(_claim, token.children("claims"))])
        if not claims:
            raise principal.error("jwt", "must have claims or scopes")
        access |= claims
    allows = _allows(given, "action", "")
    if not (networks or access or any(given.unread())):
        raise given.error("principal", "must say whom the rule is for")
    return _Rule(allows, networks or _EVERYONE, access)


def _providers(spec: Fields) -> list[str]:
    return [each.text("name") for each in spec.copy().child("jwt").children("providers")]


def _claim(given: Fields) -> Document:
    given.raw("valueType")  # Ours takes a string or a list.
    if "/" in (name := given.text("name")) and "." in name:
        raise given.error("name", "has dots and a slash, so it would name another claim here")
    return {"claim": name, "values": given.texts("values")}


def _address_list(rules: list[_Rule], by_default: bool) -> Document:
    """Lists the addresses that do not get the default. The first rule that matches decides."""
    listed: list[Any] = []
    for rule in reversed(rules):
        if rule.allows != by_default:
            listed = rule.networks + listed
        else:
            for network in rule.networks:
                listed = [rest for each in listed for rest in _without(each, network)]
    if not listed and not by_default:
        listed, by_default = _EVERYONE, True
    entries = [{"source": "Remote", "cidr": str(each)} for each in dict.fromkeys(listed)]
    return fields(**{"ipDenyPolicy" if by_default else "ipAllowPolicy": entries})


def _without(whole: Any, part: _Network) -> list[_Network]:
    if whole.version != part.version or not whole.overlaps(part):
        return [whole]
    return [] if whole.subnet_of(part) else sorted(whole.address_exclude(part))
