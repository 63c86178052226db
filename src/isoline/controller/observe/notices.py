"""Log messages, each written once, that say why there is nothing to serve."""

import logging
from collections.abc import Mapping
from typing import Protocol

from isoline.api.schema.resource import Resource
from isoline.identity import GATEWAY_CONTROLLER, Ref
from isoline.model.reports import GatewayReport, Severity
from isoline.pipeline import Changes

log = logging.getLogger(__name__)

_ESSENTIAL_KINDS = frozenset({"GatewayClass", "Gateway", "HTTPRoute"})


class CrdNotice:
    def __init__(self) -> None:
        self._lacking: frozenset[str] = frozenset()

    def update(self, absent: frozenset[str]) -> None:
        lacking = absent & _ESSENTIAL_KINDS
        if lacking and not self._lacking:
            log.warning(
                "The cluster lacks the CRDs for %s. Install the Gateway API's standard or experimental "
                "channel; isoline notices without a restart.",
                ", ".join(sorted(lacking)),
            )
        self._lacking = lacking


class Notice(Protocol):
    def update(self, records: Mapping[Ref, Resource | None], changes: Changes) -> None: ...


class NoEnvoyNotice:
    """For an installation without built-in Envoys."""

    def __init__(self, default_gateway: Ref) -> None:
        self._gateway = default_gateway
        self._is_needed = False

    def update(self, records: Mapping[Ref, Resource | None], changes: Changes) -> None:
        if self._gateway not in changes.proxies:
            return
        proxy, was_needed = changes.proxies[self._gateway], self._is_needed
        self._is_needed = proxy is not None and proxy.built_in
        if self._is_needed and not was_needed:
            log.warning(
                "No Envoy serves the HTTPProxies and Ingresses. Create %s, or set builtInEnvoy.enabled "
                "in the chart.",
                self._gateway,
            )


class ExtensionNotice:
    """For an ExtensionService or a ConfigMap that the configuration file names."""

    def __init__(self, key: str, extension: Ref) -> None:
        self._key, self._extension = key, extension
        self._exists = False
        self._is_invalid = False
        self._logged = ""

    def update(self, records: Mapping[Ref, Resource | None], changes: Changes) -> None:
        ref = self._extension
        if ref in records:
            self._exists = records[ref] is not None
        if ref in changes.reports:
            report = changes.reports[ref]
            self._is_invalid = (
                any(each.severity is Severity.ERROR for each in report.findings) if report else False
            )
        problem = "is invalid" if self._is_invalid else "" if self._exists else "does not exist"
        if problem and problem != self._logged:
            log.warning("%s, which %s names, %s.", ref, self._key, problem)
        self._logged = problem


class GatewayNotice:
    """For the Gateway that `--gateway` names."""

    def __init__(self, gateway: Ref) -> None:
        self._gateway = gateway
        self._exists = False
        self._is_ours = False
        self._logged: tuple[bool, bool] | None = None

    def update(self, records: Mapping[Ref, Resource | None], changes: Changes) -> None:
        gateway, reports = self._gateway, changes.reports
        if gateway in records:
            self._exists = records[gateway] is not None
        if gateway in reports:
            self._is_ours = isinstance(reports[gateway], GatewayReport)
        if self._logged == (self._exists, self._is_ours):
            return
        self._logged = (self._exists, self._is_ours)
        name = f"{gateway.namespace}/{gateway.name}"
        if not self._exists:
            log.warning(
                "Gateway %s does not exist. Create it, or correct --gateway; isoline waits for it.", name
            )
        elif not self._is_ours:
            log.warning(
                "Gateway %s is not isoline's. Give it a GatewayClass whose controllerName is %s.",
                name,
                GATEWAY_CONTROLLER,
            )
        else:
            log.info("Serving Gateway %s.", name)
