"""The fields of a BackendTrafficPolicy. Envoy Gateway's defaults are written out where ours differ."""

import math
import re

from isoline.api.schema.duration import parse_duration
from isoline.convert.envoy_gateway.draft import Carrier, Draft
from isoline.convert.envoy_gateway.reading import Fields
from isoline.convert.manifests import Document, UnconvertibleError, fields, manifest

_SIZE = re.compile(r"([0-9]{1,19})(?:([kKMGTPE])(i?))?")
_RETRY_ON = ["connect-failure", "refused-stream", "unavailable", "cancelled", "retriable-status-codes"]
_STRATEGIES = {
    "RoundRobin": "RoundRobin",
    "LeastRequest": "WeightedLeastRequest",
    "Random": "Random",
    "ConsistentHash": "RequestHash",
}


def _rate_limit(spec: Fields, draft: Draft) -> Document:
    given = spec.child("rateLimit")
    given.raw("type")
    if "global" in given:
        raise given.error("global", "needs a rate-limit service of your own, and descriptors for it")
    rule = given.child("local").only("rules")
    limit = rule.child("limit")
    local = {"requests": limit.raw("requests"), "unit": limit.text("unit").lower()}
    if rule.children("clientSelectors"):
        local["per"] = _per(rule.only("clientSelectors"))
    draft.warn(rule.origin, "is now shared by all the rules under a target; each had a bucket of its own")
    return {"rateLimitPolicy": {"local": local}}


def _per(selector: Fields) -> Document:
    if "sourceCIDR" in selector:
        source = selector.child("sourceCIDR")
        if source.raw("type") == "Distinct" and source.raw("value") in ("0.0.0.0/0", "::/0"):
            return {"clientAddress": {}}
    elif "headers" in selector and (header := selector.only("headers")).raw("type") == "Distinct":
        return {"header": {"name": header.text("name")}}
    raise UnconvertibleError(
        selector.origin, "can be carried only as Distinct, for a header or all addresses"
    )


def _request_buffer(spec: Fields, draft: Draft) -> Document:
    given = spec.child("requestBuffer")
    if not (size := _SIZE.fullmatch(str(given.raw("limit")))):
        raise given.error("limit", "must be a size such as 10Mi")
    power = "KMGTPE".index(size[2].upper()) + 1 if size[2] else 0
    draft.warn(given.origin, "still limits the body, which now streams to the backend")
    return {"requestBodyPolicy": {"maxBytes": int(size[1]) * (1024 if size[3] else 1000) ** power}}


def _seconds(given: Fields, key: str, default: str) -> float:
    try:
        return parse_duration(given.get(key, default))
    except ValueError as error:
        raise given.error(key, str(error)) from None


def _time_limit(given: Fields, key: str) -> str | None:
    if key not in given:
        return None
    return given.text(key) if _seconds(given, key, "") else "infinity"


def _timeout(spec: Fields, _: Draft) -> Document:
    given = spec.child("timeout").child("http")
    keys = {
        "response": "requestTimeout",
        "idle": "streamIdleTimeout",
        "idleConnection": "connectionIdleTimeout",
    }
    return fields(timeoutPolicy=fields(**{ours: _time_limit(given, key) for ours, key in keys.items()}))


def _retry(spec: Fields, _: Draft) -> Document:
    given = spec.child("retry")
    on = given.child("retryOn")
    triggers = on.texts("triggers") or _RETRY_ON
    codes = on.raw("httpStatusCodes") or [503]
    policy = fields(
        count=given.get("numRetries", 2) or -1,
        perTryTimeout=_time_limit(given.child("perRetry"), "timeout"),
        retryOn=triggers,
        idempotentOnly=False,
        retriableStatusCodes=codes if "retriable-status-codes" in triggers else None,
    )
    return {"retryPolicy": policy}


def _circuit_breaker(spec: Fields, _: Draft) -> Document:
    given = spec.child("circuitBreaker")
    keys = {
        "maxConnections": "maxConnections",
        "maxPendingRequests": "maxPendingRequests",
        "maxRequests": "maxParallelRequests",
        "maxRetries": "maxParallelRetries",
    }
    policy = {ours: _at_least_one(given, key) for ours, key in keys.items()}
    if "perEndpoint" in given:
        policy["perHostMaxConnections"] = _at_least_one(given.child("perEndpoint"), "maxConnections")
    return {"circuitBreakerPolicy": policy}


def _at_least_one(given: Fields, key: str) -> int:
    if not (count := given.get(key, 1024)):
        raise given.error(key, "is 0, which means the default here")
    return count


def _load_balancer(spec: Fields, _: Draft) -> Document:
    given = spec.child("loadBalancer")
    if (strategy := _STRATEGIES.get(given.text("type"))) is None:
        raise given.error("type", f"can be carried only as {', '.join(_STRATEGIES)}")
    hashes = _hashes(given.child("consistentHash")) if strategy == "RequestHash" else []
    return fields(
        loadBalancerPolicy=fields(strategy=strategy, requestHashPolicies=hashes),
        slowStartPolicy=fields(window=given.child("slowStart").raw("window")),
    )


def _hashes(given: Fields) -> list[Document]:
    if given.get("tableSize", 65537) != 65537:
        raise given.error("tableSize", "has no counterpart")
    match given.text("type"):
        case "SourceIP":
            return [{"hashSourceIP": True}]
        case "Header" | "Headers":
            headers = [given.child("header")] if "header" in given else given.children("headers")
            return [{"headerHashOptions": {"headerName": each.text("name")}} for each in headers]
        case "QueryParams":
            names = (each.text("name") for each in given.children("queryParams"))
            return [{"queryParameterHashOptions": {"parameterName": name}} for name in names]
    raise given.error("type", "has no counterpart; for a cookie, give the rule sessionPersistence")


def _health_check(spec: Fields, draft: Draft) -> Document:
    given, policy = spec.child("healthCheck"), {}
    if "passive" in given:
        passive = given.child("passive")
        if passive.get("consecutiveLocalOriginFailures", 5) != 5:
            draft.warn(passive.origin.at("consecutiveLocalOriginFailures"), "is left out")
        policy["outlierDetectionPolicy"] = {
            "consecutiveServerErrors": passive.get("consecutive5XxErrors", 5),
            "interval": passive.get("interval", "3s"),
            "baseEjectionTime": passive.get("baseEjectionTime", "30s"),
            "maxEjectionPercent": passive.get("maxEjectionPercent", 10),
        }
    if "active" in given and given.copy().child("active").raw("type") in ("HTTP", "GRPC"):
        policy["healthCheckPolicy"] = _active_check(given.child("active"), draft)
    return policy


def _active_check(given: Fields, draft: Draft) -> Document:
    policy: Document = {
        "unhealthyThresholdCount": given.get("unhealthyThreshold", 3),
        "healthyThresholdCount": given.get("healthyThreshold", 1),
    }
    for key, default in ("interval", "3s"), ("timeout", "1s"):
        seconds = _seconds(given, key, default)
        policy[f"{key}Seconds"] = math.ceil(seconds)
        if seconds % 1:
            draft.warn(given.origin.at(key), "is rounded up to whole seconds")
    if given.text("type") == "GRPC":
        return policy | {"grpc": fields(service=given.child("grpc").raw("service"))}
    http = given.child("http")
    codes: list[object] = http.get("expectedStatuses", [])
    statuses = [{"start": code, "end": code + 1 if isinstance(code, int) else code} for code in codes]
    if "hostname" not in http:
        draft.warn(http.origin, "now sends the Host contour-envoy-healthcheck; set host to change that")
    return policy | fields(path=http.text("path"), host=http.raw("hostname"), expectedStatuses=statuses)


def _fault_injection(spec: Fields, _: Draft) -> Document:
    given, policy = spec.child("faultInjection"), {}
    for key, ours, theirs in ("delay", "duration", "fixedDelay"), ("abort", "status", "httpStatus"):
        if key in given:
            fault = given.child(key)
            policy[key] = {ours: fault.raw(theirs), "percentage": fault.raw("percentage", 100)}
    return {"faultInjectionPolicy": policy}


def _compression(spec: Fields, draft: Draft) -> Document:
    if not (entries := spec.children("compressor" if "compressor" in spec else "compression")):
        return {}
    for position, each in enumerate(entries):
        each.raw(each.text("type").lower())
        if position:
            draft.warn(each.origin, "is left out: a policy has one algorithm")
    return {"compressionPolicy": {"algorithm": entries[0].text("type").lower()}}


def _error_pages(spec: Fields, draft: Draft) -> Document:
    pages: list[Document] = []
    texts, taken = {}, set[int]()
    ref = draft.new_ref("ConfigMap", "pages")
    for position, each in enumerate(spec.children("responseOverride")):
        match, response = each.child("match"), each.child("response")
        if "responseHeaders" in match or each.get("source", "All") != "All":
            raise UnconvertibleError(each.origin, "can be carried only if it matches by status alone")
        statuses = {code for entry in match.children("statusCodes") for code in _statuses(entry)} - taken
        taken |= statuses  # The first match wins.
        if (body := response.child("body")).get("type", "Inline") == "Inline":
            source = {"name": ref.name, "key": f"page-{position}"}
            texts[source["key"]] = body.text("inline")
        else:
            reference = body.child("valueRef")
            reference.raw("group"), reference.raw("kind")  # Always a ConfigMap.
            source = {"name": reference.text("name"), "key": "response.body"}
        draft.warn(body.origin, "is now sent as it is, without variables")
        if statuses:
            pages.append(
                fields(statuses=sorted(statuses), configMap=source, contentType=response.raw("contentType"))
            )
    if any(each.ref.namespace != ref.namespace for each in draft.targets):
        raise spec.error("responseOverride", "can be carried only for targets in the policy's namespace")
    if texts:
        draft.objects[ref] = manifest(ref, None) | {"data": texts}
    return fields(errorPagePolicy=fields(pages=pages))


def _statuses(given: Fields) -> range:
    if given.get("type", "Value") == "Value":
        first = last = given.get("value", 0)
    else:
        first, last = given.child("range").get("start", 0), given.child("range").get("end", 0)
    if not 400 <= first <= last <= 599:
        raise UnconvertibleError(given.origin, "can be carried only from 400 to 599")
    return range(first, last + 1)


CARRIERS = {
    "responseOverride": Carrier(_error_pages),
    "rateLimit": Carrier(_rate_limit, protects=True),
    "requestBuffer": Carrier(_request_buffer, protects=True),
    "timeout": Carrier(_timeout),
    "retry": Carrier(_retry),
    "circuitBreaker": Carrier(_circuit_breaker),
    "loadBalancer": Carrier(_load_balancer),
    "healthCheck": Carrier(_health_check),
    "faultInjection": Carrier(_fault_injection),
    "compression": Carrier(_compression),
    "compressor": Carrier(_compression),
}
